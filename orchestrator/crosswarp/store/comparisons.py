"""A run's measurements and comparisons, read from the database."""

import sqlite3
from collections.abc import Sequence

from crosswarp.comparison.pairing import pair, worst_first
from crosswarp.comparison.sides import Side, Timed, measurements_of, processes_of
from crosswarp.store.measurements import Measurements
from crosswarp.store.trends import Trends
from crosswarp_jobs.compiles import Compile
from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.results import LaneResult, RunResult


def with_comparisons(
    db: sqlite3.Connection, result: RunResult, lanes: Sequence[tuple[sqlite3.Row, LaneSpec]]
) -> RunResult:
    """`result` need have no tests. Without its compiles, their cost is not compared."""
    sides = {}
    for (row, spec), lane in zip(lanes, result.lanes, strict=True):
        result.steps += Trends(db).steps(row["id"])
        if spec.compared or spec.kind == "bench":
            side = sides[spec.id] = side_of(db, row["id"], lane, [c for c in result.compiles if c.lane == spec.id])
            result.measurements += side.measurements
            result.processes += side.processes
    for _, spec in lanes:
        if spec.baseline in sides and spec.id in sides and spec.kind != "repro":
            threshold = spec.compare.threshold
            pairing, comparisons = pair(sides[spec.baseline], sides[spec.id], threshold, spec.pairings, one_run=True)
            result.pairings.append(pairing)
            result.comparisons += comparisons
    result.comparisons = worst_first(result.comparisons)
    result.steps.sort(key=lambda step: -step.ratio)
    return result


def side_of(db: sqlite3.Connection, number: int, lane: LaneResult, compiles: Sequence[Compile]) -> Side:
    events = Measurements(db).of_lane(number) if lane.kind == "bench" else []
    rows = db.execute(
        "SELECT name, coalesce(outcome, 'not_run'), coalesce(max(0, seconds - compile_seconds - autotune_seconds), 0)"
        " FROM tests LEFT JOIN attempts ON attempts.id = decided_by WHERE tests.lane = ? ORDER BY tests.position",
        (number,),
    )
    tests = {name: Timed(outcome, seconds) for name, outcome, seconds in rows}
    return Side(lane, measurements_of(lane, events), processes_of(lane, events), compiles, tests)
