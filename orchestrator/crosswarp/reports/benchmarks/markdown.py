"""Comparisons for summary.md."""

from collections.abc import Iterator

from crosswarp_jobs.results import RunResult


def comparison_blocks(result: RunResult) -> Iterator[str]:
    yield from ()
