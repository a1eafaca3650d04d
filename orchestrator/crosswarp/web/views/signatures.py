"""One fault across runs, and the faults of the last days."""

import json
import time

from crosswarp.reports.digest import plural
from crosswarp.store.briefs import RunBrief, Tile
from crosswarp.web import grids, links
from crosswarp.web.reading import neighbours, tests_at
from crosswarp.web.visits import Page, Visit
from crosswarp_jobs.errors import NotFoundError

_RUNS, _PER_PAGE, _MOST = 24, 100, 200


def signature(visit: Visit) -> Page:
    text, page = visit.required("id"), visit.number("page", 1)
    seen = visit.sightings.runs_with(text)
    number = visit.number("run", seen[-1]["run"] if seen else 0)
    if not (tests := visit.sightings.tests_with(text, number, (page - 1) * _PER_PAGE, _PER_PAGE)):
        raise NotFoundError(f"No failure{f' of run {number}' * bool(seen)} has this signature: {text[:300]}")
    (run,) = visit.briefs.numbered([number])
    runs = neighbours(visit, run, _RUNS)
    counts = visit.sightings.count_by_lane(text, runs[0].number, runs[-1].number)

    def square(each: RunBrief, tile: Tile) -> grids.Square:
        where = f"Run {each.number} on {tile.side.name}{' (declared)' * tile.declared}"
        if count := sum(counts.get(lane.number, 0) for lane in tile.lanes):
            link = links.signature(text, run=each.number)
            return grids.Square("bad", "✕", f"{where}: {plural(count, 'test')}", link, count)
        if tile.state in ("passed", "failed") and tile.total and not (tile.counts["not_run"] or tile.errors):
            return grids.Square("good", "✓", f"{where}: not seen", links.run(each.number))
        return grids.Square("warn", "!", f"{where}: not seen, but not every test ran", links.run(each.number))

    place = tests[0]["lane"], tests[0]["position"]
    return Page(
        "signature.html",
        signature=text,
        seen=seen,
        jobs={row["job_name"]: row["run"] for row in seen},
        brief=run,
        lanes={lane.number: lane for lane in run.lanes},
        tests=tests,
        example=tests_at(visit, run, [place])[place].fault,
        count=sum(counts.get(lane.number, 0) for lane in run.lanes),
        page=page,
        per_page=_PER_PAGE,
        grid=grids.by_run(runs, square, number),
    )


def recent(visit: Visit) -> Page:
    days = visit.number("days", 7, highest=3650)
    rows = visit.sightings.signatures_since(time.time() - days * 86400, _MOST)
    types = visit.sightings.gpu_types_of({lane for row in rows for lane in json.loads(row["lanes"])})
    found = [(row, sorted({types[lane] for lane in json.loads(row["lanes"])})) for row in rows]
    return Page("signatures.html", days=days, found=found, cut=len(rows) == _MOST)
