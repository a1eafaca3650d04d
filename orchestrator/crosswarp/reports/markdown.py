"""summary.md: the answer first, short enough for a pull-request comment."""

import re
from collections.abc import Iterator, Sequence

from crosswarp.reports import digest
from crosswarp.reports.digest import one_line, plural
from crosswarp_jobs.results import RunResult, format_counts
from crosswarp_jobs.units import format_duration

MAX_CHARACTERS = 60_000
_FAULTS, _TESTS_PER_FAULT, _PROBLEMS, _NOTES = 25, 5, 5, 5


def code(text: str, width: int = 200) -> str:
    """A span in which nothing is markup or a mention. `<` is swapped as well, for renderers that let HTML through."""
    line = one_line(text, width)
    if "<" in line:
        return "<code>" + re.sub(r"[^\w .,:;=/()-]|_", lambda found: f"&#{ord(found[0])};", line) + "</code>"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line or ' '}{fence}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def render(result: RunResult) -> str:
    text = ""
    for block in _blocks(result):
        if len(text) + len(block) > MAX_CHARACTERS:
            return f"{text}There is more in `report.html`.\n"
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
    yield table(["lane", "verdict", "tests", "time"], rows)
    if any(lane.declared for lane in result.lanes):
        yield "A declared card was stated, not detected: its results may not be that hardware's."
    if broken := [lane for lane in result.lanes if lane.problems]:
        yield "### Lane errors"
        for lane in broken:
            yield _list([f"{code(lane.id)}: {code(each.message, 400)}" for each in lane.problems], _PROBLEMS)
    if faults := digest.faults(result):
        yield f"### {plural(len(faults), 'fault')}"
        for fault in faults[:_FAULTS]:
            yield f"**{fault.label}**, {plural(len(fault.tests), 'test')}: {code(fault.failure.message)}"
            yield _list([f"{code(test.id)} on {code(test.lane)}" for test in fault.tests], _TESTS_PER_FAULT)
        if len(faults) > _FAULTS:
            yield f"{plural(len(faults) - _FAULTS, 'more fault')} in `report.html`."
    if slow := digest.slowest(result, 5):
        yield "### Slowest tests"
        yield table(["test", "lane", "time"], [[code(t.id), code(t.lane), format_duration(t.seconds)] for t in slow])
    yield "### Where it ran"
    for lane in result.lanes:
        facts = [digest.toolchain(lane) or "no card", *lane.notes]
        yield _list([f"{code(lane.id)}: {code(fact, 400)}" for fact in facts], 1 + _NOTES)


def _list(items: Sequence[str], most: int) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "\n".join(f"- {item}" for item in [*items[:most], *more])
