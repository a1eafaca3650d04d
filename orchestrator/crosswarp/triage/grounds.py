"""Gathering what a run is judged on: the client adds what is on its disk, and the head what is in git sources."""

from collections.abc import Callable, Sequence
from pathlib import Path

from crosswarp_jobs.grounds import Grounds
from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.submission import Submission


def gather(submission: Submission, lanes: Sequence[LaneSpec]) -> Grounds:
    return Grounds()


def complete(
    submission: Submission, lanes: Sequence[LaneSpec], home: Path, resolve: Callable[[str, str | None], str]
) -> Grounds:
    return Grounds()
