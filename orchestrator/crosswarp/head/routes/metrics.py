"""The page that Prometheus scrapes."""

import hashlib
import importlib.metadata
import itertools
import sqlite3
import time

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from crosswarp.head.metering import Meter, Summaries
from crosswarp.head.routes import Services
from crosswarp.metrics.labels import short
from crosswarp.metrics.nightlies import of_nightlies
from crosswarp.metrics.rendering import render
from crosswarp.metrics.summarising import catch_up
from crosswarp.store.latest import Latest, Sample
from crosswarp.store.tallies import Tallies

_PATIENCE_SECONDS = 2.0


def router(services: Services) -> APIRouter:
    routes, coordinator = APIRouter(), services.coordinator
    meter, summaries = Meter(coordinator), Summaries(lambda: services.aside(catch_up))
    if not services.intake.embedded:
        coordinator.observers += [meter, summaries]

    @routes.get("/metrics")
    async def metrics(request: Request) -> Response:
        await summaries.settled(_PATIENCE_SECONDS)
        meter.save()
        own_address = coordinator.cluster.address.rpartition(":")[0] if coordinator.cluster else None
        present, scraper = [*meter.samples(), *_head(request, own_address)], _scraper(request)
        text = await services.aside(lambda db: scrape(db, present, scraper))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes


def scrape(db: sqlite3.Connection, present: list[Sample], scraper: str | None) -> bytes:
    tallies = Tallies(db).as_seen_by(scraper) if scraper else Tallies(db).all()
    return render(tallies, itertools.chain(present, Latest(db).of_jobs(), of_nightlies(db, time.time())))


def _scraper(request: Request) -> str | None:
    """Who is building time series from its visits. Prometheus and its kin send this header; people do not."""
    if "x-prometheus-scrape-timeout-seconds" not in request.headers:
        return None
    marks = (request.client and request.client.host, request.url.query, request.headers.get("authorization"))
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def _head(request: Request, own_address: str | None) -> list[Sample]:
    """A Prometheus on the head's host scrapes over loopback, which is no use to the browser that follows a link."""
    url = request.base_url
    if url.hostname in ("localhost", "127.0.0.1"):
        if own_address is None:
            return []
        url = url.replace(hostname=own_address)
    return [("head_info", {"url": short(str(url).rstrip("/")), "version": importlib.metadata.version("crosswarp")}, 1)]
