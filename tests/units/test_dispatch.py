"""Seeded properties of the decision who gets a test."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from crosswarp.head.dispatch import Dispatch
from crosswarp_agent.kinds.matching import line_up
from crosswarp_jobs.events import Assign, Collected, Finished, Started, Wanted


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
