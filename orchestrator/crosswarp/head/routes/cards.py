"""The farm's cards."""

from fastapi import APIRouter

from crosswarp.head.access import Reader
from crosswarp.head.routes import Services
from crosswarp_jobs.farm import CardStatus
from crosswarp_jobs.jobfile.planning import FarmTypes


def router(services: Services) -> APIRouter:
    routes, coordinator, roster = APIRouter(), services.coordinator, services.coordinator.roster

    @routes.get("/gpus")
    async def gpus(_: Reader) -> list[CardStatus]:
        return coordinator.cards()

    @routes.get("/gpu-types")
    async def gpu_types(_: Reader) -> FarmTypes:
        return roster.types()

    return routes
