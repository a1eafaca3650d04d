"""Where the lines of a plot over runs go, in the picture's own units."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crosswarp.store.briefs import Side

WIDTH, HEIGHT = 520, 190
LEFT, RIGHT, TOP, BOTTOM = 48, 508, 10, 164
_INSET, _MOST_TICKS = 12, 8


@dataclass(frozen=True)
class Series:
    side: Side
    declared: bool
    partial: bool
    seconds: Mapping[int, float]
    """By run."""

    @property
    def latest(self) -> float:
        return self.seconds[max(self.seconds)]

    @property
    def change(self) -> float | None:
        """The latest value over the median of the earlier ones."""
        earlier = [seconds for run, seconds in self.seconds.items() if run != max(self.seconds)]
        return self.latest / usual if earlier and (usual := statistics.median(earlier)) else None


class Plot:
    """Runs are evenly spaced, and time starts at zero."""

    def __init__(self, runs: Sequence[int], series: Sequence[Series]) -> None:
        self.series, self._places = series, {run: place for place, run in enumerate(runs)}
        highest = max(0.01, *(seconds for each in series for seconds in each.seconds.values()))
        power = 10.0 ** math.floor(math.log10(highest / 4))
        step = next((power * factor for factor in (1, 2, 5) if power * factor >= highest / 4), power * 10)
        steps = math.ceil(highest / step)
        self._top = step * steps
        self.y_ticks = [(self.y(step * at), f"{step * at:.6g}s") for at in range(steps + 1)]
        self.x_ticks = [(self.x(run), f"run {run}") for run in runs[:: -math.ceil(len(runs) / _MOST_TICKS)]]

    def x(self, run: int) -> float:
        along = self._places[run] / (len(self._places) - 1) if len(self._places) > 1 else 0.5
        return round(LEFT + _INSET + (RIGHT - LEFT - 3 * _INSET) * along, 1)

    def y(self, seconds: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * seconds / self._top, 1)
