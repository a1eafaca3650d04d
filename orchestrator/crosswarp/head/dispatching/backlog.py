"""A lane's waiting tests, and which of them a slot gets next. No clock, no I/O."""

import heapq
import itertools
import statistics
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

_BATCH_SECONDS = 0.2
_NOISE_SECONDS = 0.1
_LOOK_AHEAD = 64


@dataclass(frozen=True)
class Past:
    """What earlier runs say of a lane's tests, by position."""

    seconds: Mapping[int, float] = field(default_factory=dict)
    failed: Mapping[int, str] = field(default_factory=dict)
    """The signatures of those to run first, in order."""
    crashes: int = 0


class Backlog:
    """Last run's failures come first. Then each slot works through a file, and with no file left takes half of
    another slot's. Among several slots, a test leaves its file when it is so long that it would hold up the end."""

    def __init__(self, ids: Sequence[str], waiting: Sequence[int], past: Past) -> None:
        self._ids = ids
        self._waiting = set(waiting)
        """The queues below may still name a test that has been taken through another of them."""
        self._known = past.seconds
        self._usual = statistics.median(past.seconds.values()) if past.seconds else 0.0
        self._remaining = sum(map(self._seconds, waiting))
        self._first = deque(past.failed)
        self.moved = {at: past.failed[at] for rank, at in enumerate(past.failed) if at != rank and at in self._waiting}
        """Failures that jump ahead of other tests. Each is taken alone."""
        self._files = deque(deque(run) for _, run in itertools.groupby(waiting, lambda at: ids[at].partition("::")[0]))
        self._own: dict[Hashable, deque[int]] = {}
        self._longest = sorted((-seconds, at) for at, seconds in past.seconds.items() if seconds > _NOISE_SECONDS)

    def __len__(self) -> int:
        return len(self._waiting)

    def take(self, slot: Hashable, count: int, slots: int) -> list[int]:
        taken: list[int] = []
        expected = 0.0
        while self._waiting and len(taken) < count:
            position = self._choose(slot, slots)
            expected += self._seconds(position)
            if taken and (expected > _BATCH_SECONDS or position in self.moved or taken[0] in self.moved):
                break
            self._waiting.remove(position)
            self._remaining -= self._seconds(position)
            taken.append(position)
        return taken

    def take_all(self) -> set[int]:
        taken, self._waiting = self._waiting, set()
        return taken

    def in_order(self) -> list[int]:
        return [
            at
            for at in dict.fromkeys(itertools.chain(self._first, *self._own.values(), *self._files))
            if at in self._waiting
        ]

    def upcoming(self, slot: Hashable) -> list[int]:
        """What the slot is likely to get next."""
        likely = itertools.chain(self._first, self._own.get(slot, ()), itertools.chain.from_iterable(self._files))
        return list(dict.fromkeys(at for at in itertools.islice(likely, _LOOK_AHEAD) if at in self._waiting))

    def give_back(self, positions: Sequence[int], slot: Hashable | None = None) -> None:
        """To the front of the slot's own tests, or with no slot to the front of all."""
        self._waiting.update(positions)
        self._remaining += sum(map(self._seconds, positions))
        shared = slot is None or any(position in self.moved for position in positions)
        (self._first if shared else self._own.setdefault(slot, deque())).extendleft(reversed(positions))
        for position in positions:
            if self._known.get(position, 0) > _NOISE_SECONDS:
                heapq.heappush(self._longest, (-self._known[position], position))

    def any_moved_waits(self) -> bool:
        return not self._waiting.isdisjoint(self.moved)

    def put_in_place(self, position: int) -> None:
        self._first = deque(at for at in self._first if at != position)
        self._waiting.add(position)
        self._remaining += self._seconds(position)
        if not any(position in queue for queue in (*self._own.values(), *self._files)):
            self._files.append(deque([position]))

    def disown(self, slots: Iterable[Hashable]) -> None:
        self._files.extendleft(own for slot in slots if (own := self._own.pop(slot, None)))

    def _seconds(self, position: int) -> float:
        return self._known.get(position, self._usual)

    def _trimmed(self, queue: deque[int]) -> deque[int]:
        while queue and queue[0] not in self._waiting:
            queue.popleft()
        return queue

    def _choose(self, slot: Hashable, slots: int) -> int:
        if self._trimmed(self._first):
            return self._first[0]
        while not (own := self._trimmed(self._own.setdefault(slot, deque()))):
            self._own[slot] = self._files.popleft() if self._files else self._steal()
        while self._longest and self._longest[0][1] not in self._waiting:
            heapq.heappop(self._longest)
        if slots > 1 and self._longest and self._holds_up(-self._longest[0][0], self._seconds(own[0]), slots):
            return self._longest[0][1]
        return own[0]

    def _holds_up(self, seconds: float, instead_of: float, slots: int) -> bool:
        share = seconds * slots / max(self._remaining, seconds)
        stands_out = seconds > 4 * self._usual
        return seconds > 1.25 * instead_of + _NOISE_SECONDS and share > (1 / 40 if stands_out else 1 / 4)

    def _steal(self) -> deque[int]:
        victim = max(self._own, key=lambda slot: len(self._own[slot]))
        tests = [at for at in dict.fromkeys(self._own[victim]) if at in self._waiting]
        # The cases of one function share their kernels, so a cut between functions is worth an uneven split.
        middle, names = len(tests) // 2, [self._ids[at].partition("[")[0] for at in tests]
        cuts = (at for at in range(max(1, middle // 2), middle + middle // 2 + 1) if names[at] != names[at - 1])
        cut = min(cuts, key=lambda at: abs(at - middle), default=middle)
        self._own[victim] = deque(tests[:cut])
        return deque(tests[cut:])
