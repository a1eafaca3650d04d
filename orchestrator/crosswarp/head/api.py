"""The head's HTTP routes. They run on the coordinator's loop; long reads go to a thread with its own connection."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi import Path as PathPart
from fastapi.responses import FileResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from crosswarp import metrics
from crosswarp.head.coordinator import Coordinator, log
from crosswarp.head.files import Files, inside
from crosswarp.head.gate import Gate
from crosswarp.head.intake import Intake
from crosswarp.head.replays import extraction, pin_replays
from crosswarp.store.database import connect
from crosswarp.store.records import Records
from crosswarp_agent.configuration import versions
from crosswarp_agent.lease.artifacts import MAX_ARTIFACT_BYTES
from crosswarp_agent.workspace.archive import MAX_SOURCE_BYTES
from crosswarp_jobs.errors import CrosswarpError, FarmError, InputError, NotFoundError
from crosswarp_jobs.farm import CardStatus, Registration, Welcome
from crosswarp_jobs.jobfile.planning import FarmTypes
from crosswarp_jobs.results import FailureNotice, LogEntry, RunSummary
from crosswarp_jobs.submission import Extraction, Submission

T = TypeVar("T")


def create_app(coordinator: Coordinator, intake: Intake, token: str, ray_token: str) -> Gate:
    app = FastAPI(title="Crosswarp", docs_url=None, redoc_url=None, openapi_url="/api/v1/openapi.json")
    files = Files(intake.home)
    for routes in (_runs(coordinator, intake), _farm(coordinator, ray_token), _transfers(coordinator, files)):
        app.include_router(routes, prefix="/api/v1")

    @app.exception_handler(CrosswarpError)
    async def refuse(_: Request, error: CrosswarpError) -> JSONResponse:
        status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 503
        return JSONResponse({"detail": str(error)}, status)

    @app.get("/healthz")
    async def health() -> JSONResponse:
        ready = coordinator.cluster is not None
        return JSONResponse({"status": "ok" if ready else "starting"}, 200 if ready else 503)

    @app.get("/metrics")
    async def prometheus() -> Response:
        text = metrics.exposition(coordinator.ledger.state.tallies(), coordinator.cards(), coordinator.waiting())
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Gate(app, token)


def _runs(coordinator: Coordinator, intake: Intake) -> APIRouter:
    routes, records = APIRouter(), coordinator.ledger.records

    async def aside(read: Callable[[Records], T]) -> T:
        def with_own_connection() -> T:
            with contextlib.closing(connect(intake.home)) as db:
                return read(Records(db))

        return await asyncio.to_thread(with_own_connection)

    @routes.post("/runs", status_code=201)
    async def submit(submission: Submission) -> RunSummary:
        admitted = await asyncio.to_thread(intake.admit, submission, coordinator.roster.types())
        await aside(lambda records: pin_replays(admitted, records))
        return records.summary(str(coordinator.submit(admitted)))

    @routes.post("/runs/{run}/compiles/{number}/extract", status_code=201)
    async def extract(run: str, number: Annotated[int, PathPart(ge=1, lt=2**63)], asked: Extraction) -> RunSummary:
        admitted = extraction(records, run, number, asked, embedded=intake.embedded)
        return records.summary(str(coordinator.submit(admitted)))

    @routes.get("/runs")
    async def runs(limit: Annotated[int, Query(ge=1, le=10_000)] = 20) -> list[RunSummary]:
        return await aside(lambda records: records.runs(limit))

    @routes.get("/runs/{run}")
    async def summary(run: str) -> RunSummary:
        return records.summary(run)

    @routes.get("/runs/{run}/result")
    async def result(run: str) -> Response:
        return Response(
            await aside(lambda records: records.result(run).model_dump_json()), media_type="application/json"
        )

    @routes.get("/runs/{run}/failures")
    async def failures(run: str, after: Annotated[int, Query(ge=0, lt=2**63)] = 0) -> list[FailureNotice]:
        return records.failures_after(run, after)

    @routes.get("/runs/{run}/logs")
    async def logs(run: str, test: str | None = None) -> list[LogEntry]:
        return await aside(lambda records: records.logs(run, test))

    @routes.post("/runs/{run}/cancel")
    async def cancel(run: str) -> RunSummary:
        coordinator.wake()
        return records.request_cancel(run)

    return routes


def _farm(coordinator: Coordinator, ray_token: str) -> APIRouter:
    routes, roster, ours = APIRouter(), coordinator.roster, versions()

    @routes.get("/gpus")
    async def gpus() -> list[CardStatus]:
        return coordinator.cards()

    @routes.get("/gpu-types")
    async def gpu_types() -> FarmTypes:
        return roster.types()

    @routes.post("/agents")
    async def join(agent: Registration) -> Welcome:
        for name, version in ours.items():
            if (theirs := agent.versions.get(name)) != version:
                raise InputError(f"This agent has {name} {theirs} and the head has {version}. They must be the same.")
        if coordinator.cluster is None:
            raise FarmError("The head is still starting.")
        agent = roster.register(agent)
        log.info("Agent %s is joining with %s.", agent.name, ", ".join(card.gpu_type for card in agent.cards))
        return Welcome(name=agent.name, ray_address=coordinator.cluster.address, ray_token=ray_token)

    @routes.get("/nodes/{node}")
    async def node_state(node: str) -> dict[str, str]:
        return {"state": roster.node_state(node)}

    return routes


def _transfers(coordinator: Coordinator, files: Files) -> APIRouter:
    routes, records = APIRouter(), coordinator.ledger.records

    @routes.put("/snapshots/{digest}", status_code=204)
    async def put_snapshot(digest: str, request: Request) -> None:
        destination = files.snapshot(digest)
        # Headers and a poorly compressible source can make the archive larger than what it holds.
        received, actual = await files.receive(request.stream(), MAX_SOURCE_BYTES * 5 // 4)
        if actual != digest:
            received.unlink()
            raise InputError("The snapshot does not match its SHA-256.")
        _move(received, destination)

    @routes.get("/snapshots/{digest}")
    async def get_snapshot(digest: str) -> FileResponse:
        return _send(files.snapshot(digest))

    @routes.put("/leases/{lease}/artifact", status_code=204)
    async def put_artifact(lease: int, name: str, request: Request) -> None:
        if not (held := coordinator.open_lease(lease)):
            raise InputError(f"Lease {lease} has ended.")
        inside(files.home, name)
        received, _ = await files.receive(request.stream(), MAX_ARTIFACT_BYTES)
        _move(received, files.new_artifact(held.lane.run.id, held.lane.spec.id, held.agent.name, name))

    @routes.get("/runs/{run}/artifacts")
    async def artifacts(run: str) -> list[str]:
        return files.artifact_names(records.number(run))

    @routes.get("/runs/{run}/artifact")
    async def get_artifact(run: str, name: str) -> FileResponse:
        return _send(inside(files.artifacts(records.number(run)), name))

    return routes


def _move(received: Path, destination: Path) -> None:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        received.replace(destination)
    except OSError as error:
        received.unlink()
        raise InputError(f"The head cannot store it: {error.strerror}.") from None


def _send(path: Path) -> FileResponse:
    if not path.is_file():
        raise NotFoundError(f"The head has no file {path.name}.")
    return FileResponse(path, media_type="application/octet-stream")
