"""The front page, and the list of runs."""

from dataclasses import dataclass

from crosswarp.store.briefs import RunBrief
from crosswarp.web import grids
from crosswarp.web.reading import Fault, faults_of, speed_headlines
from crosswarp.web.views.farm import pools
from crosswarp.web.views.jobs import Line
from crosswarp.web.visits import Page, Visit
from crosswarp_jobs.results import EXIT_STATUS

_JOBS, _COLUMNS, _RECENT, _PER_PAGE = 6, 14, 10, 50


@dataclass(frozen=True)
class Board:
    line: Line
    run: RunBrief
    faults: list[Fault]
    speed: list[str]
    grid: grids.Grid


def front(visit: Visit) -> Page:
    jobs, boards = visit.briefs.jobs(), list[Board]()
    for name in jobs:
        if len(boards) == _JOBS:
            break
        if run := (line := Line(visit, name)).latest():
            grid = line.by_day(_COLUMNS) if line.schedule else line.by_run(_COLUMNS)
            boards.append(Board(line, run, faults_of(visit, run), speed_headlines(visit, run), grid))
    going = visit.briefs.unfinished()
    return Page(
        "front.html",
        live=True,
        boards=boards,
        other_jobs=[name for name in jobs if all(name != board.line.name for board in boards)][:40],
        runs=visit.briefs.latest(_RECENT),
        pools=pools(visit.cards, going),
        square=grids.of_tile,
    )


def runs(visit: Visit) -> Page:
    given = {"job_name": visit.text("job"), "user": visit.text("user")}
    equal: dict[str, str | None] = {column: value for column, value in given.items() if value}
    if verdict := visit.choice("verdict", [*EXIT_STATUS, "running"]):
        equal["verdict"] = None if verdict == "running" else verdict
    found = visit.briefs.latest(_PER_PAGE + 1, before := visit.number("before", 0), **equal)
    return Page(
        "runs.html",
        live=not before,
        runs=found[:_PER_PAGE],
        more=len(found) > _PER_PAGE,
        jobs=sorted(visit.briefs.jobs()[:500]),
        square=grids.of_tile,
    )
