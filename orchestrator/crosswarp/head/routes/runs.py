"""Starting, reading and cancelling runs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi import Path as PathPart

from crosswarp.head.access import Reader, Runner
from crosswarp.head.replays import extraction, pin_replays
from crosswarp.head.routes import Services
from crosswarp.store.records import Records
from crosswarp_jobs.results import FailureNotice, LogEntry, RunSummary
from crosswarp_jobs.submission import Extraction, Submission


def router(services: Services) -> APIRouter:
    coordinator, intake, aside = services.coordinator, services.intake, services.aside
    routes, records = APIRouter(), coordinator.ledger.records

    @routes.post("/runs", status_code=201)
    async def submit(_: Runner, submission: Submission) -> RunSummary:
        admitted = await asyncio.to_thread(intake.admit, submission, coordinator.roster.types())
        await aside(lambda db: pin_replays(admitted, Records(db)))
        return records.summary(str(coordinator.submit(admitted)))

    @routes.post("/runs/{run}/compiles/{number}/extract", status_code=201)
    async def extract(
        _: Runner, run: str, number: Annotated[int, PathPart(ge=1, lt=2**63)], asked: Extraction
    ) -> RunSummary:
        admitted = extraction(records, run, number, asked, embedded=intake.embedded)
        return records.summary(str(coordinator.submit(admitted)))

    @routes.get("/runs")
    async def runs(_: Reader, limit: Annotated[int, Query(ge=1, le=10_000)] = 20) -> list[RunSummary]:
        return await aside(lambda db: Records(db).runs(limit))

    @routes.get("/runs/{run}")
    async def summary(_: Reader, run: str) -> RunSummary:
        return records.summary(run)

    @routes.get("/runs/{run}/result")
    async def result(_: Reader, run: str) -> Response:
        return Response(
            await aside(lambda db: Records(db).result(run).model_dump_json()), media_type="application/json"
        )

    @routes.get("/runs/{run}/failures")
    async def failures(_: Reader, run: str, after: Annotated[int, Query(ge=0, lt=2**63)] = 0) -> list[FailureNotice]:
        return records.failures_after(run, after)

    @routes.get("/runs/{run}/logs")
    async def logs(_: Reader, run: str, test: str | None = None) -> list[LogEntry]:
        return await aside(lambda db: Records(db).logs(run, test))

    @routes.post("/runs/{run}/cancel")
    async def cancel(_: Runner, run: str) -> RunSummary:
        coordinator.wake()
        return records.request_cancel(run)

    return routes
