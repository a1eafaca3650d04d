"""Prometheus metrics: what each event adds to the stored totals, and the totals as an exposition."""

import bisect
import functools
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from crosswarp_jobs.compiles import STAGES
from crosswarp_jobs.events import Compiled, Event, Finished, Problem
from crosswarp_jobs.farm import CARD_STATES, CardStatus
from crosswarp_jobs.results import EXIT_STATUS, OUTCOMES, Verdict

MAX_JOB_NAMES = 200

Tally = tuple[str, str, float]
"""A metric, its labels as JSON, and an amount to add."""

_BOUNDS = (0.01, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, float("inf"))
_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGKILL", "none")
_COUNTERS = {
    "tests": "Tests, by outcome.",
    "crashes": "Worker deaths, in a test or outside one, by signal. none is an exit without a signal.",
    "compiles": "Kernel compiles, by outcome and by whether the cache had them.",
    "compile_seconds": "Wall time in the compiler, by stage. Cache hits are left out.",
    "lanes": "Finished lanes, by verdict.",
    "runs": "Finished runs, by verdict.",
}
_HISTOGRAMS = {"test_duration_seconds": "How long tests took, set-up and teardown included."}
_OF_A_CARD: dict[str, tuple[str, Callable[[CardStatus], float | None]]] = {
    "card_quarantined": ("1 for a card that is out of service as sick.", lambda card: card.state == "quarantined"),
    "card_memory_used_bytes": ("Device memory in use, by anyone.", lambda card: card.memory_used_bytes),
    "card_temperature_celsius": ("A card's temperature.", lambda card: card.temperature),
}


@dataclass(frozen=True)
class Labels:
    job_name: str
    narrowed: bool
    gpu_type: str | None = None
    declared: bool | None = None

    def tally(self, metric: str, amount: float = 1, **more: str) -> Tally:
        return metric, _encode(self, tuple(more.items())), amount


@functools.lru_cache(maxsize=4096)
def _encode(labels: Labels, more: tuple[tuple[str, str], ...]) -> str:
    present = {name: value for name, value in vars(labels).items() if value is not None}
    words = {name: str(value).lower() if isinstance(value, bool) else value for name, value in present.items()}
    return json.dumps(words | dict(more), sort_keys=True)


def of_lease(labels: Labels) -> list[Tally]:
    """A series has to exist at zero before `increase()` can see its first event."""
    outcomes = [labels.tally("tests", 0, outcome=outcome) for outcome in OUTCOMES]
    return outcomes + [labels.tally("crashes", 0, signal=signal) for signal in _SIGNALS]


def of_event(labels: Labels, event: Event) -> Iterator[Tally]:
    if isinstance(event, Problem) and event.signal:
        yield labels.tally("crashes", signal=event.signal)
    for compile in event.compiles if isinstance(event, Compiled) else ():
        yield labels.tally("compiles", outcome=compile.outcome, cache="hit" if compile.cache_hit else "miss")
        for stage, seconds in (compile.stages or {"other": compile.seconds}).items() if not compile.cache_hit else ():
            yield labels.tally("compile_seconds", seconds, stage=stage if stage in STAGES else "other")
    if isinstance(event, Finished):
        if event.final:
            yield labels.tally("tests", outcome=event.outcome)
        if event.outcome == "crashed":
            yield labels.tally("crashes", signal=event.signal or "none")
        if event.outcome != "skipped":
            yield labels.tally("test_duration_seconds", bucket=str(_BOUNDS[bisect.bisect_left(_BOUNDS, event.seconds)]))
            yield labels.tally("test_duration_seconds", event.seconds, bucket="sum")


def of_verdict(labels: Labels, metric: str, verdict: Verdict | None) -> list[Tally]:
    return [labels.tally(metric, int(each == verdict), verdict=each) for each in EXIT_STATUS]


def exposition(tallies: Iterable[Tally], cards: Sequence[CardStatus], waiting: Counter[str]) -> bytes:
    series: dict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
    for metric, labels, value in tallies:
        series[metric].append((json.loads(labels), value))
    states = Counter((card.gpu_type, card.state) for card in cards)
    gpu_types = sorted({card.gpu_type for card in cards} | set(waiting))
    by_state = [({"gpu_type": t, "state": s}, states[t, s]) for t in gpu_types for s in CARD_STATES]
    families = [
        *(_family(name, text, "counter", series[name]) for name, text in _COUNTERS.items()),
        *(_histogram(name, text, series[name]) for name, text in _HISTOGRAMS.items()),
        _family("cards", "Cards, by state.", "gauge", by_state),
        *(_family(name, text, "gauge", _by_card(cards, value)) for name, (text, value) in _OF_A_CARD.items()),
        _family("lanes_waiting", "Lanes with no lease.", "gauge", [({"gpu_type": t}, waiting[t]) for t in gpu_types]),
    ]
    registry = CollectorRegistry()
    registry.register(_Fixed(families))
    return generate_latest(registry)


def _by_card(
    cards: Sequence[CardStatus], value: Callable[[CardStatus], float | None]
) -> Iterator[tuple[dict[str, str], float]]:
    for card in cards:
        if (known := value(card)) is not None:
            yield {"card": card.id, "gpu_type": card.gpu_type}, float(known)


def _family(name: str, text: str, kind: str, samples: Iterable[tuple[dict[str, str], float]]) -> Metric:
    family = Metric(f"crosswarp_{name}", text, kind)
    for labels, value in samples:
        family.add_sample(family.name + ("_total" if kind == "counter" else ""), labels, value)
    return family


def _histogram(name: str, text: str, samples: Iterable[tuple[dict[str, str], float]]) -> Metric:
    buckets: dict[tuple[tuple[str, str], ...], dict[str, float]] = defaultdict(dict)
    for labels, value in samples:
        bucket = labels.pop("bucket")
        buckets[tuple(labels.items())][bucket] = value
    family = Metric(f"crosswarp_{name}", text, "histogram")
    for key, values in buckets.items():
        count = 0.0
        for bound in _BOUNDS:
            count += values.get(str(bound), 0)
            family.add_sample(f"{family.name}_bucket", {**dict(key), "le": str(bound).replace("inf", "+Inf")}, count)
        family.add_sample(f"{family.name}_count", dict(key), count)
        family.add_sample(f"{family.name}_sum", dict(key), values.get("sum", 0))
    return family


@dataclass(eq=False)
class _Fixed(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families
