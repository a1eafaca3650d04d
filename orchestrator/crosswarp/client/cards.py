"""Listing, draining and resuming cards: a farm's, or with no head this host's."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter

from crosswarp_agent.http import HeadApi
from crosswarp_jobs.farm import CardStatus, Drain, Reading, Report

if TYPE_CHECKING:
    from crosswarp.head.roster import Roster

Change = Literal["drain", "resume"]


def change_on_farm(api: HeadApi, change: Change, asked: Drain) -> list[CardStatus]:
    return TypeAdapter(list[CardStatus]).validate_json(api.call("POST", f"/gpus/{change}", json=asked.model_dump()))


def change_here(home: Path, change: Change, asked: Drain) -> list[CardStatus]:
    from crosswarp.head.availability import drained_because

    with _this_host(home) as roster:
        cards = roster.find(asked.card)
        if change == "drain":
            roster.drain(cards, drained_because(asked.reason, None))
        else:
            roster.resume(cards)
        return [card for card in roster.statuses() if card.id in cards]


def cards_here(home: Path) -> list[CardStatus]:
    with _this_host(home) as roster:
        return list(roster.statuses())


@contextlib.contextmanager
def _this_host(home: Path) -> Iterator["Roster"]:
    """The farm that an embedded run would have."""
    from crosswarp.head.roster import Roster
    from crosswarp.store.database import connect
    from crosswarp.store.drains import Drains
    from crosswarp_agent.cluster.guard import host_environment
    from crosswarp_agent.configuration import describe_agent
    from crosswarp_agent.health.sensors import sample

    with contextlib.closing(connect(home)) as db:
        roster, env = Roster(None, Drains(db)), host_environment()
        agent = roster.register(describe_agent(home, env)[0])
        roster.observe([agent.node])
        readings = {
            slot: Reading(memory_used_bytes=found.memory_used_bytes, temperature=found.temperature)
            for slot, found in sample(agent.cards, env).items()
        }
        roster.hear(agent.node, Report(readings=readings))
        yield roster
