"""A job's benchmarks, tests and compiles over time."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter

from crosswarp.comparison.steps import could_step, steps_of
from crosswarp_jobs.errors import NotFoundError, suggestion
from crosswarp_jobs.measurements import InLane, Named, Point, Step, Subject, Trend

MOST_POINTS = 90
_STEPS = TypeAdapter(list[Step])


class Level(Named):
    subject: Subject
    value: float


class Night(InLane):
    """What one finished lane adds to its job's trends."""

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

    def latest_nights(self, job_name: str) -> dict[int, Night]:
        """By lane number, each of the job's lanes in its latest run on the base branch."""
        sql = (
            "SELECT max(lane) FROM levels JOIN history USING (lane) WHERE job_name = ? AND on_branch"
            " GROUP BY name ORDER BY name"
        )
        return {lane: self._nights([lane])[0] for (lane,) in self._db.execute(sql, (job_name,)).fetchall()}

    def of_night(
        self, night: Night, subject: Subject | None = None, keys: Collection[str] | None = None
    ) -> list[Trend]:
        """`keys` are among those of its levels."""
        earlier = self._nights(night.earlier)
        while earlier and len(earlier) < MOST_POINTS and (more := self._nights(earlier[-1].earlier)):
            earlier += more
        wanted = [
            key
            for key, (_, fields) in night.levels.items()
            if subject in (None, fields["subject"]) and (keys is None or key in keys)
        ]
        return _trends(night, earlier[: MOST_POINTS - 1], wanted)

    def of_job(self, job_name: str, subject: Subject | None = None) -> list[Trend]:
        return [trend for night in self.latest_nights(job_name).values() for trend in self.of_night(night, subject)]

    def of_known_job(self, job_name: str, subject: Subject | None = None) -> list[Trend]:
        if job_name not in (names := self.job_names()):
            known = suggestion(job_name, names) or " Only runs of a whole job, with no uncommitted changes, make one."
            raise NotFoundError(f'There is no trend for a job "{job_name}".{known}')
        return self.of_job(job_name, subject)

    def steps_up_to(self, night: Night) -> list[Step]:
        earlier = self._nights(night.earlier)
        changing = (key for key in night.levels if _moves(key, night, earlier))
        return [trend.steps[-1] for trend in _trends(night, earlier, changing) if trend.steps]

    def no_longer_measured(self, night: Night, present: Collection[str]) -> list[str]:
        """Some scripts leave out a shape that fails, and then only the night before knows of it."""
        before = (fields for each in self._nights(night.earlier[:1]) for _, fields in each.levels.values())
        levels = (Level.model_validate(fields) for fields in before if fields["subject"] == "benchmark")
        return [each.label for each in levels if each.key not in present]

    def _nights(self, lanes: Sequence[int]) -> list[Night]:
        sql = "SELECT lane, data FROM levels WHERE lane IN (SELECT value FROM json_each(?))"
        found = dict(map(tuple, self._db.execute(sql, (json.dumps(list(lanes)),))))
        return [Night.model_validate_json(found[lane]) for lane in lanes if lane in found]


def _moves(key: str, night: Night, earlier: Sequence[Night]) -> bool:
    """This runs on the head's loop, and most series are not worth a closer look."""
    values = [each.levels[key][0] for each in (night, *earlier) if key in each.levels]
    return could_step(values, night.levels[key][1]["subject"], night.threshold)


def _trends(night: Night, earlier: Sequence[Night], keys: Iterable[str]) -> list[Trend]:
    nights, trends = [*reversed(earlier), night], []
    where = night.model_dump(include=set(InLane.model_fields))
    for key in keys:
        values, fields = [(e.point, e.levels[key][0]) for e in nights if key in e.levels], night.levels[key][1]
        level = Level.model_validate(fields)
        points = [point.model_copy(update={"value": float(f"{value / level.scale:.9g}")}) for point, value in values]
        trend = Trend(**level.naming(), subject=level.subject, points=points, **where)
        trend.steps = steps_of(trend, night.threshold, len(night.levels))
        trends.append(trend)
    return trends
