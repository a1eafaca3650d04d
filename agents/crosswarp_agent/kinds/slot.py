"""One slot's work: hand tests to its worker, pass on each verdict, and replace the worker when it is lost."""

import contextlib
import time

from crosswarp_agent.kinds.collection import Collection, report_start
from crosswarp_agent.kinds.hand import Hand
from crosswarp_agent.kinds.pool import Pool
from crosswarp_agent.kinds.runner import Runner, death_outside_tests
from crosswarp_agent.processes.worker import Death
from crosswarp_jobs.events import Finished, Stop
from crosswarp_jobs.results import BAD

_MOST_FALSE_STARTS = 3
_WEIGH_EVERY_SECONDS = 0.01


class _SurplusError(Exception):
    """The lane has nothing left for a worker that has yet to import."""


def serve(pool: Pool, number: int) -> None:
    slot = _Slot(pool, number)
    with contextlib.suppress(_SurplusError):
        while slot.run_a_worker():
            pass
    slot.hand.give_back()


def _verdict(last: Finished, failures: list[Finished]) -> Finished:
    """A retry that skips, as it may once the card is gone, does not undo the failure."""
    if not failures or last.outcome != "skipped":
        return last
    output = f"The retry was skipped, so this is the attempt before it.\n{failures[-1].output}"
    return failures[-1].model_copy(update={"seconds": last.seconds, "output": output})


class _Slot:
    def __init__(self, pool: Pool, number: int) -> None:
        self._pool, self._lane, self._link = pool, pool.context.lane, pool.context.link
        self.hand = Hand(pool, number, pool.spares.top_up)
        self._false_starts = 0
        self._failures: dict[int, list[Finished]] = {}
        """The failed attempts of each test that is being retried."""

    def run_a_worker(self) -> bool:
        """Whether another has to follow it."""
        self._check_needed()
        runner, start = self._pool.spares.take(self._check_needed) or (self._pool.new_runner(), None)
        with runner:
            start = start or runner.collect(self._check_needed, self._grow)
            collection = report_start(self._pool, runner.name, start)
            if isinstance(collection, bool):
                return collection
            self.hand.use(collection, runner.name)
            again = self._use(runner, collection)
            self._pool.spares.losses += again
            runner.retire()
        return again

    def _check_needed(self) -> None:
        if self._link.stopping.is_set() or (self._link.surplus.is_set() and not self.hand.positions):
            raise _SurplusError

    def _grow(self, workers: int | str) -> None:
        if self._lane.workers is None:
            self._pool.grow(workers)

    def _use(self, runner: Runner, collection: Collection) -> bool:
        """Run tests until there are no more, or until the worker should be replaced, and say whether it should."""
        baseline, weighed_at = 0, 0.0
        while test := self.hand.play():
            position, index = test
            finished = runner.run(index, self.hand, position)
            if isinstance(finished, Death):
                self.hand.positions.appendleft(position)
                self.hand.give_back()
                self._false_starts += 1
                fatal = self._false_starts >= _MOST_FALSE_STARTS
                self._link.emit(death_outside_tests(finished, "between tests", fatal=fatal))
                return not fatal
            self._false_starts = 0
            if self._retry(finished):
                return True
            self._finish(_verdict(finished, self._failures.pop(position, [])), collection)
            held = 0
            if not runner.spent and time.monotonic() - weighed_at > _WEIGH_EVERY_SECONDS:
                held, weighed_at = runner.worker.between_tests(), time.monotonic()
                baseline = baseline or held
            if runner.spent or held - baseline > self._lane.recycle_after:
                self.hand.give_back()
                return True
        return self.hand.wants_a_fresh_worker

    def _retry(self, finished: Finished) -> bool:
        if finished.outcome not in BAD or finished.ends_lane or self._lane.kind != "pytest":
            return False
        if len(self._failures.get(finished.position, ())) >= self._lane.retries:
            return False
        self._failures.setdefault(finished.position, []).append(finished)
        self._link.emit(finished.model_copy(update={"final": False}))
        self.hand.give_back()
        self.hand.positions.append(finished.position)
        return True

    def _finish(self, finished: Finished, collection: Collection) -> None:
        self._pool.pass_on(collection.ids[finished.position], finished)
        # The head counts for the whole lane, but would answer too late to hold back this slot's next test.
        if finished.ends_lane or (
            finished.outcome in BAD and 0 < collection.max_failures <= self._pool.count_failure()
        ):
            self._link.deliver(Stop(when="soon"))
