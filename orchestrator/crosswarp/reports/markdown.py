"""summary.md: the answer first, short enough for a pull-request comment."""

from collections.abc import Iterator

from crosswarp.reports import digest
from crosswarp.reports.compiles import markdown as compiles
from crosswarp.reports.compiles.analysis import analyse
from crosswarp.reports.digest import plural
from crosswarp.reports.markup import bullets, code, table
from crosswarp_jobs.results import RunResult, format_counts
from crosswarp_jobs.units import format_duration

MAX_CHARACTERS = 60_000
_CUT = "There is more in `report.html`.\n"
_FAULTS, _TESTS_PER_FAULT, _PROBLEMS, _NOTES = 25, 5, 5, 5


def render(result: RunResult) -> str:
    text = ""
    for block in _blocks(result):
        if len(text) + len(block) + len("\n\n") + len(_CUT) > MAX_CHARACTERS:
            return text + _CUT
        text += f"{block}\n\n"
    return text[:-1]


def _blocks(result: RunResult) -> Iterator[str]:
    yield f"## {(result.verdict or 'running').capitalize()}: {code(result.job_name)}, run {result.run}"
    yield f"{digest.headline(result)}."
    rows = [
        [
            code(digest.lane_name(lane)),
            digest.lane_verdict(lane),
            format_counts(lane.counts),
            format_duration(lane.seconds),
        ]
        for lane in result.lanes
    ]
    yield table(["lane", "verdict", f"{digest.noun(result.lanes)}s", "time"], rows)
    if any(lane.declared for lane in result.lanes):
        yield "A declared card was stated, not detected: its results may not be that hardware's."
    if broken := [lane for lane in result.lanes if lane.problems]:
        yield "### Lane errors"
        for lane in broken:
            yield bullets([f"{code(lane.id)}: {code(each.message, 400)}" for each in lane.problems], _PROBLEMS)
    if faults := digest.faults(result):
        yield f"### {plural(len(faults), 'fault')}"
        for fault in faults[:_FAULTS]:
            yield f"**{fault.label}**, {plural(len(fault.tests), fault.noun)}: {code(fault.failure.message)}"
            yield bullets([f"{code(test.id)} on {code(test.lane)}" for test in fault.tests], _TESTS_PER_FAULT)
        if len(faults) > _FAULTS:
            yield f"{plural(len(faults) - _FAULTS, 'more fault')} in `report.html`."
    if analysis := analyse(result):
        yield from compiles.blocks(analysis)
    if not (analysis and analysis.lane_times) and (slow := digest.slowest(result, 5)):
        yield "### Slowest tests"
        yield table(["test", "lane", "time"], [[code(t.id), code(t.lane), format_duration(t.seconds)] for t in slow])
    yield "### Where it ran"
    for lane in result.lanes:
        facts = [digest.toolchain(lane) or "no card", *digest.notes(lane)]
        yield bullets([f"{code(lane.id)}: {code(fact, 400)}" for fact in facts], 1 + _NOTES)
