"""A job's benchmarks, tests and compiles over time."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter

from crosswarp.comparison.steps import steps_of
from crosswarp_jobs.errors import NotFoundError, suggestion
from crosswarp_jobs.measurements import Named, Point, Step, Subject, Trend

MOST_POINTS = 90
_STEPS = TypeAdapter(list[Step])


class Level(Named):
    subject: Subject
    value: float


class Night(BaseModel):
    """What one finished lane adds to its job's trends."""

    lane: str
    gpu_type: str
    point: Point
    threshold: float
    earlier: list[int]
    """The lanes that are its history, the nearest first."""
    levels: dict[str, tuple[float, dict[str, Any]]]
    """By subject and key: the value on the common scale, and the `Level`."""


def keyed(levels: Sequence[Level]) -> dict[str, tuple[float, dict[str, Any]]]:
    return {
        f"{each.subject} {each.key}": (each.value * each.scale, each.model_dump(exclude_defaults=True))
        for each in levels
    }


class Trends:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, lane: int, night: Night, steps: Sequence[Step], *, on_branch: bool) -> None:
        values = (lane, on_branch, night.model_dump_json(), _STEPS.dump_json(list(steps)).decode())
        self._db.execute("INSERT INTO levels VALUES (?, ?, ?, ?)", values)

    def steps(self, lane: int) -> list[Step]:
        row = self._db.execute("SELECT steps FROM levels WHERE lane = ?", (lane,)).fetchone()
        return _STEPS.validate_json(row[0]) if row else []

    def job_names(self) -> list[str]:
        sql = "SELECT DISTINCT job_name FROM levels JOIN history USING (lane) WHERE on_branch ORDER BY job_name"
        return [name for (name,) in self._db.execute(sql)]

    def of_job(self, job_name: str, subject: Subject | None = None) -> list[Trend]:
        """What each of its lanes had in its latest run on the base branch."""
        sql = (
            "SELECT max(lane) FROM levels JOIN history USING (lane) WHERE job_name = ? AND on_branch"
            " GROUP BY name ORDER BY name"
        )
        trends = []
        for (lane,) in self._db.execute(sql, (job_name,)).fetchall():
            (night,) = self._nights([lane])
            earlier = self._nights(night.earlier)
            while earlier and len(earlier) < MOST_POINTS and (more := self._nights(earlier[-1].earlier)):
                earlier += more
            trends += _trends(night, earlier[: MOST_POINTS - 1], subject, only_changing=False)
        return trends

    def of_known_job(self, job_name: str, subject: Subject | None = None) -> list[Trend]:
        if job_name not in (names := self.job_names()):
            known = suggestion(job_name, names) or " Only runs of a whole job, with no uncommitted changes, make one."
            raise NotFoundError(f'There is no trend for a job "{job_name}".{known}')
        return self.of_job(job_name, subject)

    def steps_up_to(self, night: Night) -> list[Step]:
        trends = _trends(night, self._nights(night.earlier), None, only_changing=True)
        return [trend.steps[-1] for trend in trends if trend.steps]

    def _nights(self, lanes: Sequence[int]) -> list[Night]:
        sql = "SELECT lane, data FROM levels WHERE lane IN (SELECT value FROM json_each(?))"
        found = dict(map(tuple, self._db.execute(sql, (json.dumps(list(lanes)),))))
        return [Night.model_validate_json(found[lane]) for lane in lanes if lane in found]


def _trends(night: Night, earlier: Sequence[Night], subject: Subject | None, *, only_changing: bool) -> list[Trend]:
    nights, trends = [*reversed(earlier), night], []
    for key, (_, fields) in night.levels.items():
        values = [(each.point, each.levels[key][0]) for each in nights if key in each.levels]
        flat = max(value for _, value in values) <= min(value for _, value in values) * (1 + night.threshold)
        if subject not in (None, fields["subject"]) or (only_changing and flat):
            continue
        level = Level.model_validate(fields)
        points = [point.model_copy(update={"value": float(f"{value / level.scale:.9g}")}) for point, value in values]
        trend = Trend(**level.naming(), subject=level.subject, lane=night.lane, gpu_type=night.gpu_type, points=points)
        trend.steps = steps_of(trend, night.threshold, len(night.levels))
        trends.append(trend)
    return trends
