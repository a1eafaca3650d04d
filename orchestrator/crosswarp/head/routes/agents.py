"""How an agent joins, and reports from then on."""

from fastapi import APIRouter

from crosswarp.head.coordinator import log
from crosswarp.head.guarding.access import Agent
from crosswarp.head.routes import Services
from crosswarp_agent.configuration import versions
from crosswarp_jobs.errors import FarmError, InputError
from crosswarp_jobs.farm import Registration, Reply, Report, Welcome


def router(services: Services) -> APIRouter:
    routes, coordinator, roster, ours = APIRouter(), services.coordinator, services.coordinator.roster, versions()

    @routes.post("/agents")
    async def join(_: Agent, agent: Registration) -> Welcome:
        for name, version in ours.items():
            if (theirs := agent.versions.get(name)) != version:
                raise InputError(f"This agent has {name} {theirs} and the head has {version}. They must be the same.")
        if coordinator.cluster is None:
            raise FarmError("The head is still starting.")
        agent = roster.register(agent)
        log.info("Agent %s is joining with %s.", agent.name, ", ".join(card.gpu_type for card in agent.cards))
        return Welcome(name=agent.name, ray_address=coordinator.cluster.address, ray_token=services.ray_token)

    @routes.put("/nodes/{node}")
    async def report(_: Agent, node: str, report: Report) -> Reply:
        roster.hear(node, report)
        return Reply(state=roster.node_state(node), recheck=roster.take_rechecks(node))

    @routes.put("/nodes/{node}/cards", status_code=204)
    async def report_from_lease(_: Agent, node: str, report: Report) -> None:
        roster.hear(node, report, whole=False)

    @routes.delete("/nodes/{node}", status_code=204)
    async def leave(_: Agent, node: str) -> None:
        roster.leave(node)
        coordinator.wake()

    @routes.get("/nodes/{node}")
    async def node_state(_: Agent, node: str) -> dict[str, str]:
        return {"state": roster.node_state(node)}

    return routes
