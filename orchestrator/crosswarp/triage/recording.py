"""An expectations file from a run: what failed goes in, what passed comes out, and the rest is kept."""

from collections.abc import Sequence

from crosswarp_jobs.expectations import Expectation, Index, escaped
from crosswarp_jobs.results import GOOD, RunResult


def updated(old: Sequence[Expectation], result: RunResult, gpu_type: str, link: str | None) -> list[Expectation]:
    """`link` goes on the new entries. An old one keeps its own while its kind stays."""
    lanes = {lane.id: lane for lane in result.lanes if lane.gpu_type == gpu_type}
    index, needed, undecided, seen = Index(old), set(), set(), set()
    added: dict[Expectation, None] = {}
    for test in (each for each in result.tests if each.lane in lanes):
        lane, fault = lanes[test.lane], test.fault
        naming = [entry for entry in index.naming(test.id) if entry.concerns(lane.suite, lane.variant)]
        seen.update(naming)
        if fault and (met := [entry for entry in naming if entry.kind == fault.kind]):
            needed.update(met)
        elif test.failure:
            name, kind = escaped(test.id), test.failure.kind
            added[Expectation(test=name, kind=kind, link=link, suite=lane.suite, variant=lane.variant)] = None
        elif test.outcome not in GOOD:
            undecided.update(naming)
    whole = not result.narrowed and not any(lane.problems or not lane.total for lane in lanes.values())

    def stays(entry: Expectation) -> bool:
        if entry in seen:
            return entry.flaky or entry in needed or entry in undecided
        # Only a run of everything shows that a test is gone.
        return not whole

    return [*filter(stays, old), *added]
