"""Seeded properties of the decision who gets a card."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from crosswarp.head.scheduler import PREPARATIONS_PER_AGENT, Demand, Offer, place

TYPES, AGENTS = st.sampled_from(["a770", "bmg"]), st.sampled_from(["x", "y", "z"])
LABELS = st.sampled_from([{}, {"driver": "lts"}])
OFFERS = st.lists(st.tuples(AGENTS, TYPES, LABELS), max_size=8).map(
    lambda rows: [Offer(f"card{number}", *row) for number, row in enumerate(rows)]
)
NAMES = st.none() | st.sampled_from("pqrstu")
DEMANDS = st.lists(st.tuples(TYPES, st.integers(0, 4), st.booleans(), LABELS, NAMES, NAMES), max_size=8).map(
    lambda rows: [Demand(number, *row) for number, row in enumerate(rows)]
)
PREPARED = st.sets(st.tuples(st.sampled_from("pqrstu"), AGENTS))


@settings(max_examples=400)
@given(DEMANDS, OFFERS, PREPARED, st.integers(0, 8))
def test_no_card_is_leased_twice_wrongly_or_left_idle(demands, offers, prepared, earlier):
    held = place(demands[:earlier], offers, [], prepared)
    grants = held + place(demands[earlier:], offers, held, prepared)
    by_card = {offer.card: offer for offer in offers}
    leases = [grant for grant in grants if grant.card]
    given_to = Counter(grant.demand.lane for grant in leases)

    assert len({grant.card for grant in leases}) == len(leases)
    for grant in leases:
        assert grant.demand.accepts(by_card[grant.card])
        assert grant.demand.preparation is None or (grant.demand.preparation, grant.agent) in prepared
        assert given_to[grant.demand.lane] <= grant.demand.wants
    readers = {(each.agent, each.demand.folder, each.demand.lane) for each in leases if each.demand.folder}
    assert len({reader[:2] for reader in readers}) == len(readers)
    preparing = [(grant.demand.preparation, grant.agent) for grant in grants if not grant.card]
    assert len(set(preparing)) == len(preparing)
    assert not set(preparing) & prepared
    assert max(Counter(agent for _, agent in preparing).values(), default=0) <= PREPARATIONS_PER_AGENT
    for offer in [offer for offer in offers if offer.card not in {grant.card for grant in leases}]:
        for demand in [each for each in demands if each.preparation is None and each.folder is None]:
            assert not demand.accepts(offer) or given_to[demand.lane] == demand.wants


def test_lanes_share_the_cards_evenly():
    offers = [Offer(f"card{number}", "x", "a770") for number in range(5)]
    grants = place([Demand(1, "a770", 9), Demand(2, "a770", 9)], offers, [], set())

    assert Counter(grant.demand.lane for grant in grants) == {1: 3, 2: 2}
