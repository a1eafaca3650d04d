"""Prometheus metrics. Counters are stored with the events that they count; gauges come from summaries of runs."""

from collections import Counter
from collections.abc import Iterable, Sequence

from crosswarp.metrics import farm
from crosswarp.metrics.counting import of_event, of_lease, of_new_crashes, of_verdict
from crosswarp.metrics.labels import MAX_JOB_NAMES, Labels, labels_of
from crosswarp.metrics.rendering import render
from crosswarp.store.tallies import Tally
from crosswarp_jobs.farm import CardStatus

__all__ = ["MAX_JOB_NAMES", "Labels", "labels_of", "of_event", "of_lease", "of_new_crashes", "of_verdict"]


def exposition(tallies: Iterable[Tally], cards: Sequence[CardStatus], waiting: Counter[str]) -> bytes:
    return render(tallies, [*farm.of_cards(cards), *farm.of_types(cards, [(name, 0) for name in waiting.elements()])])
