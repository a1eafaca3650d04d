"""A run's measurements and comparisons, read from the database."""

import sqlite3
from collections.abc import Sequence

from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.results import RunResult


def with_comparisons(
    db: sqlite3.Connection, result: RunResult, lanes: Sequence[tuple[sqlite3.Row, LaneSpec]]
) -> RunResult:
    return result
