"""Seeded properties of the head's two decisions: who gets a card, and who gets a test."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from crosswarp.head.dispatch import Dispatch
from crosswarp.head.scheduler import PREPARATIONS_PER_AGENT, Demand, Offer, place
from crosswarp_agent.kinds.matching import line_up
from crosswarp_jobs.events import Assign, Collected, Finished, Started, Wanted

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


@given(st.integers(0, 40), st.data())
def test_every_test_gets_exactly_one_outcome_whatever_is_lost(count, data):
    dispatch, decided = Dispatch(divisible=True), Counter()
    queues, leases, losses = {}, iter(range(10**6)), data.draw(st.integers(0, 6))
    while dispatch.has_work:
        if dispatch.wants and len(queues) < 3 and (not queues or data.draw(st.booleans())):
            dispatch.open(lease := next(leases))
            dispatch.apply(lease, Collected(ids=[str(number) for number in range(count)]))
            queues[lease] = []
            continue
        assert queues, "tests are undecided, but the lane has no lease and wants none"
        lease = data.draw(st.sampled_from(list(queues)))
        if not queues[lease]:
            replies = dispatch.apply(lease, Wanted(slot=0, slots=1, busy=data.draw(st.booleans())))
            queues[lease] = next(reply.positions for _, reply in replies if isinstance(reply, Assign))
        lost = not queues[lease]
        if not lost:
            started = Started(position=queues[lease].pop(0), worker="w")
            finished = Finished(position=started.position, outcome="passed", seconds=0)
            assert dispatch.accepts(lease, started)
            assert not dispatch.accepts(lease, finished)
            dispatch.apply(lease, started)
            if lost := losses > 0 and data.draw(st.booleans()):
                losses -= 1
                dispatch.close(lease)
            if dispatch.accepts(lease, finished):
                dispatch.apply(lease, finished)
                decided[finished.position] += 1
            assert not dispatch.accepts(lease, finished)
        if lost:
            dispatch.close(lease)
            del queues[lease]

    assert decided == dict.fromkeys(range(count), 1)


IDS = st.lists(st.tuples(st.sampled_from("fg"), st.sampled_from("abc[:")).map("t[1].py::{0[0]}[{0[1]}]".format))


@given(IDS, st.randoms())
def test_a_shuffled_collection_is_matched_by_id(ids, random):
    theirs = random.sample(ids, len(ids))
    indexes = line_up(ids, theirs)

    assert [theirs[index] for index in indexes] == ids
    assert len(set(indexes)) == len(ids)


def test_ids_that_differ_are_matched_by_function_and_position():
    lane = ["a::f[0x1]", "a::f[0x2]", "a::g[1]", "a::g[2]"]

    assert line_up(lane, ["a::g[2]", "a::f[0x2]", "a::f[0x9]"]) == [1, 2, None, 0]
    assert line_up(["a::f[1]", "a::f[ace6]"], ["a::f[1]", "a::f[a748]"]) == [0, 1]


def test_a_case_that_moved_is_never_taken_for_another():
    assert line_up(["a::f[good]", "a::f[bad]"], ["a::f[other]", "a::f[good]"]) == [1, None]
