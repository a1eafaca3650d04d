"""One lane's tests: which wait, which are with which lease, and what to tell each lease. No clock, no I/O."""

import sys
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from crosswarp_jobs.events import Assign, Collected, Event, Finished, Instruction, Plan, Problem, Started, Stop, Wanted
from crosswarp_jobs.results import BAD

MOST_INTERRUPTIONS = 3
MOST_BARREN_LEASES = 5
_LARGEST_BATCH = 100

Replies = list[tuple[int, Instruction]]


@dataclass
class _Holding:
    slots: int
    heard_from: set[int] = field(default_factory=set)
    assigned: set[int] = field(default_factory=set)
    running: set[int] = field(default_factory=set)
    decided_any: bool = False


class Dispatch:
    def __init__(self, *, divisible: bool, slots: int = 1) -> None:
        """A lane that is not `divisible` runs whole in one lease."""
        self.divisible = divisible
        self.ids: list[str] | None = None
        self.undecided = 0
        self.closed = False
        """It takes no new leases."""
        self.stopped_because: str | None = None
        self.interruptions: Counter[int] = Counter()
        self.barren_leases = 0
        self._slots = slots
        self._pending: deque[int] = deque()
        self._holdings: dict[int, _Holding] = {}
        self._failures = self._max_failures = 0

    def resume(self, tests: Sequence[tuple[str, bool]], failures: int, max_failures: int) -> None:
        self.ids = [name for name, _ in tests]
        self._pending = deque(position for position, (_, decided) in enumerate(tests) if not decided)
        self.undecided = len(self._pending)
        self._failures, self._max_failures = failures, max_failures
        self._check_failures()

    @property
    def has_work(self) -> bool:
        return not self.closed and (self.ids is None or self.undecided > 0)

    @property
    def wants(self) -> int:
        if not self.has_work:
            return 0
        if not self.divisible:
            return 0 if self._holdings else 1
        if self.ids is None:
            return sys.maxsize
        return max(0, -(-(len(self._pending) - self._unheard()) // self._slots))

    def open(self, lease: int, slots: int | None = None) -> None:
        self._holdings[lease] = _Holding(slots or self._slots)

    def accepts(self, lease: int, event: Event) -> bool:
        """Only the lease that was given a test may speak for it, and only once."""
        holding = self._holdings.get(lease)
        if isinstance(event, Started):
            return holding is not None and event.position in holding.assigned
        if isinstance(event, Finished):
            return holding is not None and event.position in holding.running
        return True

    def apply(self, lease: int, event: Event) -> Replies:
        match event:
            case Started():
                self._holdings[lease].assigned.remove(event.position)
                self._holdings[lease].running.add(event.position)
            case Finished(final=False):
                self._holdings[lease].running.remove(event.position)
                self._holdings[lease].assigned.add(event.position)
            case Finished():
                return self._decide(self._holdings[lease], event)
            case Collected():
                return self._collected(lease, event)
            case Wanted():
                return self._assign(lease, event)
            case Problem(fatal=True):
                self.closed = True
        return []

    def exhausted(self, lease: int) -> list[int]:
        """The running tests that will have been under a lost lease too often once this one is lost."""
        running = self._holdings[lease].running if lease in self._holdings else ()
        return [position for position in sorted(running) if self.interruptions[position] + 1 >= MOST_INTERRUPTIONS]

    def close(self, lease: int) -> None:
        """What the lease did not finish goes back to the front."""
        if holding := self._holdings.pop(lease, None):
            self.interruptions.update(holding.running)
            self._pending.extendleft(sorted(holding.assigned | holding.running, reverse=True))
            if holding.decided_any or holding.running:
                self.barren_leases = 0
            elif not self._holdings:
                self.barren_leases += 1

    def _unheard(self) -> int:
        return sum(max(0, holding.slots - len(holding.heard_from)) for holding in self._holdings.values())

    def _collected(self, lease: int, event: Collected) -> Replies:
        if self.ids is None:
            self.resume([(name, False) for name in event.ids], 0, event.max_failures)
        if not self.divisible:
            self._holdings[lease].assigned.update(self._take(len(self._pending)))
        return [(lease, Plan(ids=self.ids or []))]

    def _assign(self, lease: int, event: Wanted) -> Replies:
        holding = self._holdings[lease]
        holding.slots = event.slots
        holding.heard_from.add(event.slot)
        # Batches shrink as the lane drains, so that its workers end together.
        size = max(1, min(_LARGEST_BATCH, len(self._pending) // (4 * sum(h.slots for h in self._holdings.values()))))
        # A busy worker holds its next test for good, so the last few are left to workers that have none yet.
        if self.stopped_because or (event.busy and len(self._pending) <= self._unheard()):
            size = 0
        positions = self._take(size)
        holding.assigned.update(positions)
        replies: Replies = [(lease, Assign(slot=event.slot, positions=positions))]
        return replies if self._pending or not self._unheard() else replies + self._tell_all(Stop(when="idle"))

    def _take(self, count: int) -> list[int]:
        return [self._pending.popleft() for _ in range(min(count, len(self._pending)))]

    def _decide(self, holding: _Holding, event: Finished) -> Replies:
        holding.running.remove(event.position)
        holding.decided_any = True
        self.undecided -= 1
        self._failures += event.outcome in BAD
        if self.stopped_because:
            return []
        if event.ends_lane:
            self.closed, self.stopped_because = True, f"A pytest plugin ended the session: {event.ends_lane}"
        self._check_failures()
        return self._tell_all(Stop(when="soon")) if self.stopped_because else []

    def _check_failures(self) -> None:
        if 0 < self._max_failures <= self._failures:
            count = f"{self._max_failures} failure{'s' * (self._max_failures > 1)}"
            self.closed, self.stopped_because = True, f"Stopped after {count} (-x or --maxfail)."

    def _tell_all(self, instruction: Instruction) -> Replies:
        return [(lease, instruction) for lease in self._holdings]
