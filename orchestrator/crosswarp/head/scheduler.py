"""Which lane gets which card, and which agent prepares what. Data in, data out."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

PREPARATIONS_PER_AGENT = 4


@dataclass(frozen=True)
class Offer:
    """A card, or a core, of an agent that is present."""

    card: str
    agent: str
    gpu_type: str
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Demand:
    lane: int
    gpu_type: str
    wants: int
    """How many more cards it could use."""
    divisible: bool = True
    requires: Mapping[str, str] = field(default_factory=dict)
    preparation: str | None = None
    folder: str | None = None
    """Where it reads files back. Two such lanes in one folder could not tell whose files are whose."""

    def accepts(self, offer: Offer) -> bool:
        return offer.gpu_type == self.gpu_type and self.requires.items() <= offer.labels.items()


@dataclass(frozen=True)
class Grant:
    demand: Demand
    agent: str
    card: str | None
    """None for a lease that only prepares."""


def place(
    demands: Sequence[Demand], offers: Sequence[Offer], held: Sequence[Grant], prepared: Collection[tuple[str, str]]
) -> list[Grant]:
    """New leases. `demands` come oldest first; `prepared` holds pairs of a preparation and an agent."""
    grants = list(held)
    taken = {grant.card for grant in held}
    cards = Counter(grant.demand.lane for grant in held if grant.card)
    wants = {demand.lane: demand.wants for demand in demands}
    readers = {(grant.agent, grant.demand.folder): grant.demand.lane for grant in held if grant.card}
    for offer in offers:
        if offer.card in taken:
            continue
        able = (
            demand
            for demand in demands
            if wants[demand.lane] > 0
            and demand.accepts(offer)
            and (demand.preparation is None or (demand.preparation, offer.agent) in prepared)
            and (demand.folder is None or readers.get((offer.agent, demand.folder), demand.lane) == demand.lane)
        )
        if chosen := min(able, key=lambda demand: cards[demand.lane], default=None):
            grants.append(Grant(chosen, offer.agent, offer.card))
            taken.add(offer.card)
            cards[chosen.lane] += 1
            wants[chosen.lane] -= 1
            readers[offer.agent, chosen.folder] = chosen.lane
    for demand in demands:
        if wants[demand.lane] > 0 and demand.preparation is not None:
            grants += _preparations(
                demand, [offer for offer in offers if demand.accepts(offer)], taken, grants, prepared
            )
    return grants[len(held) :]


def _preparations(
    demand: Demand,
    offers: Sequence[Offer],
    taken: Collection[str | None],
    grants: Sequence[Grant],
    prepared: Collection[tuple[str, str]],
) -> list[Grant]:
    under_way = [grant for grant in grants if grant.card is None]
    load = Counter(grant.agent for grant in under_way)
    agents = list(dict.fromkeys(offer.agent for offer in offers))
    begun = {grant.agent for grant in under_way if grant.demand.preparation == demand.preparation}
    begun |= {agent for agent in agents if (demand.preparation, agent) in prepared}
    others = [agent for agent in agents if agent not in begun and load[agent] < PREPARATIONS_PER_AGENT]
    if not demand.divisible:
        # One agent is enough, unless its cards are busy while another's are free.
        free = {offer.agent for offer in offers if offer.card not in taken}
        others = [] if begun & free else ([agent for agent in others if agent in free] or ([] if begun else others))[:1]
    return [Grant(demand, agent, None) for agent in others]
