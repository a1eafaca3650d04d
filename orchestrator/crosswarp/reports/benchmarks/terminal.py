"""Comparisons for a terminal."""

from rich.console import Console

from crosswarp_jobs.results import RunResult


def print_comparisons(out: Console, result: RunResult) -> None:
    pass


def print_headlines(out: Console, result: RunResult) -> None:
    pass
