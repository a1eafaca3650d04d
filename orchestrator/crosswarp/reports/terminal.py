"""Runs, lanes and cards for a terminal. Text from users and tests is never read as markup."""

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from crosswarp.reports import digest
from crosswarp.reports.compiles.terminal import print_summary
from crosswarp.reports.digest import one_line, plural, printable
from crosswarp.reports.grid import Rows, aligned
from crosswarp_jobs.farm import CardStatus
from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.results import LogEntry, RunResult, RunSummary, format_counts
from crosswarp_jobs.units import format_duration, format_size

_FAULTS, _TESTS_PER_FAULT, _PROBLEMS, _LOG_LINES = 20, 3, 10, 15
_STYLES = dict.fromkeys(("failed", "error", "crashed", "timeout"), "bold red") | {
    "passed": "green",
    "idle": "green",
    "incomplete": "yellow",
    "cancelled": "yellow",
    "away": "yellow",
}


def console() -> Console:
    return Console(file=sys.stdout, markup=False, emoji=False, highlight=False, soft_wrap=True)


def styled(word: str) -> Text:
    return Text(word, _STYLES.get(word.lower(), ""))


def print_table(out: Console, header: Sequence[str], rows: Rows) -> None:
    """Never wrapped or cut to the terminal's width, so that ids can be copied and lines searched."""
    for line in aligned(header, rows):
        out.print(line)


def print_result(out: Console, result: RunResult) -> None:
    """A terminal is read from the bottom, so the details come first and the verdict last."""
    for lane in result.lanes:
        for number, problem in enumerate(lane.problems[:_PROBLEMS]):
            out.print(Text.assemble("\n", (f"{lane.id}: ", "bold red"), printable(problem.message)))
            for line in printable(problem.log).strip().splitlines()[-_LOG_LINES:] if number < 2 else ():
                out.print(f"    {one_line(line, 300)}", style="dim")
        if len(lane.problems) > _PROBLEMS:
            out.print(f"\n{lane.id}: {plural(len(lane.problems) - _PROBLEMS, 'more error')}.")
    faults = digest.faults(result)
    for fault in faults[:_FAULTS]:
        where = f", {plural(len(fault.tests), fault.noun)} on {fault.where}: "
        out.print(Text.assemble("\n", (fault.label, "bold red"), where, one_line(fault.failure.message)))
        names = list(dict.fromkeys(test.id for test in fault.tests))
        for name in names[:_TESTS_PER_FAULT]:
            out.print(f"    {one_line(name)}")
        if len(names) > _TESTS_PER_FAULT:
            out.print(f"    and {len(names) - _TESTS_PER_FAULT:,} more", style="dim")
    if len(faults) > _FAULTS:
        out.print(f"\n{plural(len(faults) - _FAULTS, 'more fault')} in the report.")
    print_summary(out, result)
    out.print()
    rows: Rows = [
        [
            digest.lane_name(lane),
            styled(digest.lane_verdict(lane)),
            format_counts(lane.counts),
            format_duration(lane.seconds),
            digest.toolchain(lane),
        ]
        for lane in result.lanes
    ]
    print_table(out, ["lane", "verdict", f"{digest.noun(result.lanes)}s", "time", "ran on"], rows)
    for lane in result.lanes:
        for note in digest.notes(lane)[:5]:
            out.print(f"{lane.id}: {one_line(note, 300)}", style="dim")
    verdict = styled((result.verdict or "running").upper())
    out.print(Text.assemble("\n", verdict, f"  run {result.run} ({result.job_name}): {digest.headline(result)}"))


def print_runs(out: Console, runs: Sequence[RunSummary]) -> None:
    rows: Rows = [
        [
            run.run,
            run.job_name,
            styled(run.verdict or "running"),
            run.created_at[:16].replace("T", " "),
            format_duration(run.seconds),
            ", ".join(dict.fromkeys(lane.gpu_type + " (declared)" * lane.declared for lane in run.lanes)),
            format_counts(digest.totals(run)),
        ]
        for run in runs
    ]
    print_table(out, ["run", "job", "verdict", "started (UTC)", "time", "GPU types", "tests"], rows)


def print_cards(out: Console, cards: Sequence[CardStatus]) -> None:
    rows: Rows = [
        [
            card.id,
            card.gpu_type,
            styled(card.state),
            "declared" if card.declared else card.model or "",
            format_size(card.memory_bytes) if card.memory_bytes else "",
            card.driver or "",
            f"run {card.run}, {card.lane}" if card.run else "",
        ]
        for card in cards
    ]
    print_table(out, ["card", "type", "state", "model", "memory", "driver", "holder"], rows)


def print_lanes(out: Console, lanes: Sequence[LaneSpec]) -> None:
    rows: Rows = [
        [lane.id, lane.kind, str(lane.workers or 1), lane.preparation.source.describe(), lane.describe()]
        for lane in lanes
    ]
    print_table(out, ["lane", "kind", "workers", "source", "runs"], rows)


def print_logs(out: Console, entries: Sequence[LogEntry]) -> None:
    for entry in entries:
        out.print(f"==== {entry.lane}: {one_line(entry.title, 1000)}", style="bold")
        out.file.write(printable(entry.text).rstrip("\n") + "\n\n")
