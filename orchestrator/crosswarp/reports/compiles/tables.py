"""The tables that the terminal and Markdown share, as a header and rows of plain text."""

from collections.abc import Sequence

from crosswarp.reports.compiles import bars, wording
from crosswarp.reports.compiles.analysis import Analysis
from crosswarp.reports.compiles.columns import is_timed
from crosswarp.reports.compiles.growth import Growth
from crosswarp.reports.compiles.phases import PHASES, Spent

Table = tuple[list[str], list[list[str]]]

_MOST_VALUES = 8


def side_by_side(analysis: Analysis, limit: int, bar: int = 0) -> Table:
    """With bars at most `bar` long, all to one scale."""
    shown = analysis.rows[:limit]
    longest = max((each.seconds for row in shown for each in row.cells if each and is_timed(each)), default=0)
    rows = [[analysis.label(row.first)] for row in shown]
    for at, column in enumerate(analysis.columns):
        cells = [row.cells[at] for row in shown]
        texts = [wording.cell(analysis, column, each) for each in cells]
        width = max(map(len, texts), default=0)
        for row, each, text in zip(rows, cells, texts, strict=True):
            drawn = bars.stage_bar(analysis.split(each), longest, bar) if each and bar else ""
            row.append(f"{text:{width}} {drawn}".rstrip())
    return ["compile", *(column.name for column in analysis.columns)], rows


def by_kernel(analysis: Analysis, limit: int | None) -> Table:
    rows = [[name, *map(wording.kernel_cell, totals)] for name, totals in analysis.kernel_totals[:limit]]
    return ["kernel (time in compiles)", *(column.name for column in analysis.columns)], rows


def growth(each: Growth) -> Table:
    """A long sweep is thinned evenly, and keeps both of its ends."""
    last, steps = len(each.values) - 1, min(len(each.values), _MOST_VALUES) - 1
    shown = [round(step * last / steps) for step in range(steps + 1)]
    rows = [
        [series.column.name, *(wording.timing(series.cells[at]) for at in shown), wording.change(series.factor)]
        for series in each.series
    ]
    return [each.setting, *(each.values[at] for at in shown), "first to last"], rows


def time_spent(spent: Sequence[Spent], width: int) -> Table:
    longest = max((each.seconds for each in spent), default=0)
    tests = any(each.test is not None for each in spent)
    rows = [
        [
            *[each.test or ""] * tests,
            each.lane,
            *map(wording.duration, (each.seconds, *each.parts)),
            bars.phase_bar(each, longest, width),
        ]
        for each in spent
    ]
    return [*["test"] * tests, "lane", "test time", *PHASES, bars.PHASE_LEGEND], rows
