"""Bisection's decisions, against simulated histories."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosswarp.repro.bisection import Bisection
from crosswarp.repro.candidates import of_versions
from crosswarp_jobs.errors import InputError
from crosswarp_jobs.repeat_requests import Candidate, Candidates


def history(parents):
    later = [Candidate(name=str(name), parents=list(map(str, parents[name]))) for name in sorted(parents, reverse=True)]
    return Candidates(good="0", later=later)


def line(count):
    return history({name: [name - 1] for name in range(1, count + 1)})


def bisect(candidates, shows, width=1, broken=()):
    search, rounds = Bisection(candidates), 0
    for count in (3, 20):
        shown = sum(shows(int(search.bad)) for _ in range(count))
        search.record(search.bad, shown, count - shown)
        if shown == count:
            break
    while attempts := search.next(width):
        rounds += 1
        assert rounds < 200
        for name, count in attempts.items():
            passed = next((passed for passed in range(count) if shows(int(name))), count)
            search.record(name, *((0, 0) if int(name) in broken else (passed < count, passed)))
    return [int(name) for name in search.suspects()], rounds, search


@pytest.mark.parametrize(("width", "most"), [(1, 8), (2, 6), (4, 4), (8, 3)])
def test_more_cards_take_fewer_rounds(width, most):
    for culprit in range(1, 65):
        suspects, rounds, _ = bisect(line(64), lambda commit, culprit=culprit: commit >= culprit, width)
        assert suspects == [culprit]
        assert rounds <= most


@given(st.integers(1, 40), st.sets(st.integers(1, 39)), st.integers(1, 4))
def test_skips_leave_exactly_the_range_that_they_hide(culprit, broken, width):
    newest = next(commit for commit in range(culprit, 41) if commit not in broken)
    oldest = next(commit for commit in range(culprit, 0, -1) if commit - 1 not in broken)
    assert bisect(line(40), lambda commit: commit >= culprit, width, broken)[0] == list(range(newest, oldest - 1, -1))


@given(st.randoms(use_true_random=False), st.integers(1, 30), st.integers(1, 4))
def test_a_culprit_on_a_merged_branch_is_found(chance, culprit, width):
    parents = {name: sorted({chance.randrange(name), chance.randrange(name)}) for name in range(1, 31)}
    parents[31] = sorted(set(parents) - {each for some in parents.values() for each in some})
    bad = {culprit}
    for name in sorted(parents):
        bad |= {name} if bad & set(parents[name]) else set()
    assert bisect(history(parents), bad.__contains__, width)[0] == [culprit]


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.8])
def test_a_flaky_fault_is_repeated_until_good_means_good(rate):
    chance = random.Random(3)
    culprits = [chance.randint(1, 64) for _ in range(200)]
    found = [bisect(line(64), lambda at, c=culprit: at >= c and chance.random() < rate, 2)[0] for culprit in culprits]
    assert sum(suspects == [culprit] for suspects, culprit in zip(found, culprits, strict=True)) >= 192


def test_a_good_end_that_is_bad_or_broken_ends_the_search_at_once():
    assert bisect(line(64), lambda _: True)[1] == 1
    assert bisect(line(64), lambda commit: commit > 9, broken={0})[1] == 1


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["triton==3.3 ... 3.6"], "3.3 3.4 3.5 3.6"),
        (["triton==3.3.1...3.5.1"], "3.3.1 3.4.0 3.5.0 3.5.1"),
        (["triton==3.8…3.10"], "3.8 3.9 3.10"),
        (["triton==3.3,3.3.1", "triton==3.4.0rc1"], "3.3 3.3.1 3.4.0rc1"),
    ],
)
def test_versions_are_listed_or_counted(texts, expected):
    found = of_versions(texts)
    assert [found.good, *(each.name for each in found.later[::-1])] == [f"triton=={v}" for v in expected.split()]


@pytest.mark.parametrize(
    "text",
    ["", "triton", "triton==3.3", "3.3,3.4", "triton==3.6 ... 3.3", "triton==3.3 ...", "a==1,b==2", "a==1,--pre"],
)
def test_a_list_that_is_none_is_refused(text):
    with pytest.raises(InputError, match="--versions"):
        of_versions([text])
