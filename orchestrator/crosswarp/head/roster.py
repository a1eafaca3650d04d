"""The farm's agents and their cards: who has ever joined, and who is here now."""

import itertools
import time
from collections.abc import Collection, Iterator
from typing import Literal

from crosswarp.head.scheduler import Offer
from crosswarp.store.state import State
from crosswarp_jobs.cards import Card
from crosswarp_jobs.farm import AGENT_LABEL, CORES, CardStatus, Registration
from crosswarp_jobs.gpu_types import TABLE, GpuType, Vendor
from crosswarp_jobs.jobfile.planning import FarmTypes

_JOINING_SECONDS = 150


class Roster:
    def __init__(self, state: State | None) -> None:
        """An embedded head has no `state`: its farm is this host as it is now."""
        self._state = state
        self.agents = {agent.agent: agent for agent in state.agents()} if state else {}
        self._vendors: dict[str, Vendor | None] = state.gpu_types() if state else {}
        self._alive: set[str] = set()
        self._joining: dict[str, float] = {}

    def register(self, agent: Registration) -> Registration:
        taken = {other.name for other in self.agents.values() if other.agent != agent.agent}
        names = itertools.chain([agent.name], (f"{agent.name}-{number}" for number in itertools.count(2)))
        agent = agent.model_copy(update={"name": next(name for name in names if name not in taken)})
        self.agents[agent.agent] = agent
        self._vendors |= {card.gpu_type: card.vendor for card in agent.cards}
        self._joining[agent.node] = time.monotonic()
        if self._state:
            self._state.save_agent(agent, self._vendors)
        return agent

    def observe(self, alive: Collection[str]) -> None:
        """`alive` are the nodes that Ray counts as such."""
        self._alive = set(alive) & {agent.node for agent in self.agents.values()}
        recent = time.monotonic() - _JOINING_SECONDS
        self._joining = {node: at for node, at in self._joining.items() if node not in self._alive and at > recent}

    def node_state(self, node: str) -> Literal["joining", "alive", "gone"]:
        return "alive" if node in self._alive else "joining" if node in self._joining else "gone"

    @property
    def anyone_joining(self) -> bool:
        return bool(self._joining)

    def types(self) -> FarmTypes:
        table = [*(row for agent in self.agents.values() for row in agent.gpu_types), *TABLE]
        named = {row.name for row in table}
        table += [
            GpuType(name=name, vendor=vendor) for name, vendor in self._vendors.items() if vendor and name not in named
        ]
        return FarmTypes(had=sorted(self._vendors), table=table)

    def cards(self) -> dict[str, tuple[Registration, Card]]:
        """Two agents on one host may both find the same card. It counts once, for one that is present."""
        found: dict[str, tuple[Registration, Card]] = {}
        for agent in sorted(self.agents.values(), key=lambda agent: agent.node not in self._alive):
            for card in agent.cards:
                found.setdefault(f"{agent.host if card.bus else agent.name}/{card.slot}", (agent, card))
        return found

    def offers(self, *, away: bool = False) -> list[Offer]:
        """Every card, and for compile lanes every core."""
        cards = [(agent, name, card.gpu_type) for name, (agent, card) in self.cards().items()]
        cores = [(agent, f"{agent.name}/core-{n}", CORES) for agent in self.agents.values() for n in range(agent.cores)]
        return [
            Offer(name, agent.agent, kind, {AGENT_LABEL: agent.name, **agent.labels})
            for agent, name, kind in cards + cores
            if away or agent.node in self._alive
        ]

    def statuses(self) -> Iterator[CardStatus]:
        for name, (agent, card) in sorted(self.cards().items()):
            yield CardStatus(
                id=name,
                host=agent.host,
                agent=agent.name,
                labels=agent.labels,
                state="idle" if agent.node in self._alive else "away",
                **card.model_dump(include={"gpu_type", "vendor", "model", "declared", "driver", "memory_bytes"}),
            )
