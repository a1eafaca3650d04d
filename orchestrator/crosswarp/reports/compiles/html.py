"""What the compile section of report.html needs besides the analysis: scales, colours and marks."""

from crosswarp.reports.compiles import phases, plots, wording
from crosswarp.reports.compiles.analysis import Analysis
from crosswarp.reports.compiles.columns import Column, is_timed
from crosswarp_jobs.compiles import TARGETS

_ROWS, _KERNELS, _PLOTS, _TESTS = 200, 100, 24, 10
_COLOURS = 10
_MARKS = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.5-3.5h7v7h-7z",
    "M0-5l4.8 8.5h-9.6z",
    "M0-5l5 5-5 5-5-5z",
    "M0 5l4.8-8.5h-9.6z",
    "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
    "M5 0l-8.5 4.8v-9.6z",
    "M-5 0l8.5 4.8v-9.6z",
)


class Section:
    wording, frame, phases = wording, plots, phases.PHASES

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.rows = analysis.rows[:_ROWS]
        self.kernels = analysis.kernel_totals[:_KERNELS]
        self.plots = [plots.plot(growth) for growth in analysis.growths[:_PLOTS]]
        self.slowest = phases.slowest(analysis.result, _TESTS)
        cells = [each for row in self.rows for each in row.cells if each and is_timed(each)]
        self.longest_compile = max((each.seconds for each in cells), default=0)
        self.longest_kernel = max((t.seconds for _, row in self.kernels for totals in row for t in totals), default=0)
        self._types = list(dict.fromkeys([*TARGETS, *(column.gpu_type for column in analysis.columns)]))

    def colour(self, column: Column) -> str:
        """The well-known GPU types keep theirs from one report to the next."""
        return f"gpu-{self._types.index(column.gpu_type) % _COLOURS}"

    def mark(self, column: Column) -> str:
        return _MARKS[self.analysis.columns.index(column) % len(_MARKS)]

    @staticmethod
    def percent(part: float, whole: float) -> float:
        return round(100 * (part / whole), 2) if whole > 0 else 0
