"""Holding a lane's tests against its expectations. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from crosswarp.triage.history import Sample
from crosswarp_jobs.expectations import Expectation, Index
from crosswarp_jobs.results import BAD, GOOD


def named(entries: Sequence[Expectation], names: Iterable[str]) -> dict[str, list[Expectation]]:
    if not entries:
        return {}
    index = Index(entries)
    return {name: found for name in names if (found := list(index.naming(name)))}


def best(entries: Sequence[Expectation], sample: Sample) -> Expectation:
    """Several may name one test, with a kind each."""
    return next((entry for entry in entries if sample.fault and entry.kind == sample.fault[0]), entries[0])


def surprises(naming: Mapping[str, Sequence[Expectation]], samples: Mapping[str, Sample]) -> dict[Expectation, int]:
    """The entries whose tests passed, with how many did. One that covers many tests stands while any fails."""
    passes: dict[Expectation, int] = defaultdict(int)
    failing = set()
    for name, entries in naming.items():
        for entry in entries:
            if name not in samples or samples[name].outcome in BAD or samples[name].status == "flaky":
                failing.add(entry)
            elif samples[name].outcome in GOOD:
                passes[entry] += 1
    return {entry: count for entry, count in passes.items() if entry not in failing and not entry.flaky}


def unmatched(
    entries: Sequence[Expectation], naming: Mapping[str, Sequence[Expectation]], files: set[str] | None
) -> list[Expectation]:
    """Where the lane is one of several suites, `files` are its own: an entry with no suite may be another's."""
    used = {entry for found in naming.values() for entry in found}
    return [
        entry
        for entry in entries
        if entry not in used and (files is None or entry.suite or entry.test.partition("::")[0] in files)
    ]
