"""`crosswarp bisect --slower-than`: each candidate is measured beside the good end."""

from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from crosswarp.client.session import Outside, Where
from crosswarp.repro.culprits import Bisected
from crosswarp_jobs.errors import InputError


@dataclass(frozen=True)
class Slowdown:
    limit: str
    name: str | None
    job: Outside | None
    """None for a run's."""
    lane: str | None
    gpus: list[str]
    good: str | None
    bad: str | None
    versions: list[str]
    parallel: int | None


def bisect_slowdown(where: Where, run: str | None, asked: Slowdown, out: Path | None, stream: TextIO) -> Bisected:
    raise InputError("--slower-than is not available yet.")
