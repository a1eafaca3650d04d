"""Two finished runs, lane by lane."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from crosswarp.comparison.pairing import pair, worst_first
from crosswarp.comparison.sides import Side, Timed
from crosswarp_jobs.errors import InputError
from crosswarp_jobs.measurements import RunComparison
from crosswarp_jobs.results import LaneResult, RunResult

_LIKENESSES: tuple[Callable[[LaneResult], object], ...] = (
    lambda lane: (lane.kind, lane.id),
    lambda lane: (lane.kind, lane.suite, lane.gpu_type),
    lambda lane: (lane.kind, lane.suite, lane.variant),
    lambda lane: lane.kind,
)


def compare_runs(before: RunResult, after: RunResult, threshold: float) -> RunComparison:
    for run in (before, after):
        if run.verdict is None:
            raise InputError(f"Run {run.run} has not ended yet.")
    old, new = list(before.lanes), list(after.lanes)
    if not (lanes := list(_take_pairs(old, new))):
        has = [
            f"run {run.run} has {', '.join(f'{e.id} ({e.kind})' for e in run.lanes[:10])}" for run in (before, after)
        ]
        raise InputError(f"The runs have no lanes that can be compared: {'; '.join(has)}.")
    found = RunComparison(baseline_run=before.run, run=after.run)
    if before.job_name != after.job_name:
        found.warnings.append(f"The runs are of different jobs: {before.job_name} → {after.job_name}.")
    for run, left in ((before, old), (after, new)):
        found.warnings += [f"Only run {run.run} has the lane {lane.id}." for lane in left]
    for first, second in lanes:
        sides = _side(before, first), _side(after, second)
        pairing, comparisons = pair(*sides, threshold, len(lanes), one_run=False)
        found.pairings.append(pairing)
        found.comparisons += comparisons
        found.warnings += [text for text in pairing.warnings if text not in found.warnings]
        found.measurements += [each for side in sides for each in side.measurements]
        found.processes += [each for side in sides for each in side.processes]
    found.comparisons = worst_first(found.comparisons)
    return found


def _take_pairs(old: list[LaneResult], new: list[LaneResult]) -> Iterator[tuple[LaneResult, LaneResult]]:
    """What is left in the lists has no partner. Unlike lanes are paired only where the runs have no like ones."""
    for likeness in _LIKENESSES:
        groups: dict[object, tuple[list[LaneResult], list[LaneResult]]] = defaultdict(lambda: ([], []))
        for side, lanes in enumerate((old, new)):
            for lane in lanes:
                groups[likeness(lane)][side].append(lane)
        if pairs := [(olds[0], news[0]) for olds, news in groups.values() if len(olds) == len(news) == 1]:
            for first, second in pairs:
                old.remove(first)
                new.remove(second)
            yield from pairs
            return


def _side(run: RunResult, lane: LaneResult) -> Side:
    named = {"lane": f"run {run.run}: {lane.id}"}
    return Side(
        lane.model_copy(update={"id": named["lane"]}),
        [each.model_copy(update=named) for each in run.measurements if each.lane == lane.id],
        [each.model_copy(update=named) for each in run.processes if each.lane == lane.id],
        [each for each in run.compiles if each.lane == lane.id],
        {
            test.id: Timed(test.outcome, max(0, test.seconds - test.compile_seconds - test.autotune_seconds))
            for test in run.tests
            if test.lane == lane.id
        },
    )
