"""One slot's work: hand tests to its worker, write each verdict, and replace the worker when it is lost."""

from collections import deque

from crosswarp_agent.compiles.meter import Meter, Reading
from crosswarp_agent.discovery import mismatch
from crosswarp_agent.kinds.collection import Collection, SurplusError, collect
from crosswarp_agent.kinds.pool import Pool
from crosswarp_agent.processes.commands import Limit
from crosswarp_agent.processes.output import last_words
from crosswarp_agent.processes.tree import signal_name
from crosswarp_agent.processes.worker import Death, Message, Worker
from crosswarp_jobs.cards import SeenDevice
from crosswarp_jobs.events import Finished, Logged, Observed, Problem, Started, Stop, Wanted
from crosswarp_jobs.results import BAD, with_output

_MOST_FALSE_STARTS = 3
_SPENT_EXIT_SECONDS = 10
_TESTS_FAILED, _NO_TESTS = 1, 5
_NOT_COLLECTED = "This worker did not collect the test, though another did. Make collection the same in every process."


def serve(pool: Pool, number: int) -> None:
    _Slot(pool, number).run()


class _Slot:
    def __init__(self, pool: Pool, number: int) -> None:
        self._pool = pool
        self._context = pool.context
        self._link = pool.context.link
        self._number = number
        self._queue: deque[int] = deque()
        self._false_starts = 0

    def run(self) -> None:
        context, again = self._context, True
        while again:
            self._name, self._meter = self._pool.name_worker(), Meter(context)
            settings = {**self._pool.settings, "worker": self._name, "fatal_files": sorted(self._pool.fatal_files)}
            with Worker(context.python, self._pool.module, settings, self._meter.env, context.cwd) as worker:
                try:
                    collection = collect(self._pool, worker, self._meter, self._name, needed=bool(self._queue))
                except SurplusError:
                    return
                if isinstance(collection, bool):
                    again = collection
                else:
                    again = self._use(worker, collection) and self._refill(busy=False)

    def _refill(self, *, busy: bool) -> bool:
        if not self._queue and not self._link.stopping.is_set():
            self._queue += self._link.assignment(Wanted(slot=self._number, slots=self._pool.size, busy=busy))
        return bool(self._queue) and not self._link.stopping.is_set()

    def _peek(self, collection: Collection, *, busy: bool) -> int | None:
        """The worker's index for the first test in the queue."""
        while self._refill(busy=busy):
            if (index := collection.indexes[self._queue[0]]) is not None:
                return index
            position = self._queue.popleft()
            self._link.emit(Started(position=position, worker=self._name))
            self._link.emit(Finished(position=position, outcome="error", seconds=0, report=_NOT_COLLECTED))
        return None

    def _use(self, worker: Worker, collection: Collection) -> bool:
        """Run tests until there are no more, or until the worker should be replaced, and say whether it should."""
        worker.between_tests()
        baseline = None
        index = self._peek(collection, busy=False)
        while index is not None and not self._link.stopping.is_set():
            position = self._queue.popleft()
            # A test's teardown depends on which test follows it, so that is settled before it starts.
            following = self._peek(collection, busy=True) if self._pool.looks_ahead else None
            self._meter.start("test")
            worker.send({"run": index, "next": following})
            ending = self._follow(worker, position, collection)
            if ending is None:
                return self._false_starts < _MOST_FALSE_STARTS
            held = worker.between_tests()
            baseline = baseline or held
            if ending["spent"] or held - baseline > self._context.lane.recycle_after:
                self._retire(worker, collection, spent=ending["spent"])
                return True
            index = following if self._pool.looks_ahead else self._peek(collection, busy=False)
        self._retire(worker, collection, spent=False)
        return False

    def _follow(self, worker: Worker, position: int, collection: Collection) -> Message | None:
        """The worker's last message about one test, or None if it died."""
        phase, earlier = None, ""
        while not isinstance(message := worker.receive(self._meter.overrun), Death):
            match message["kind"]:
                case "started":
                    phase, self._false_starts = message["phase"], 0
                    self._link.emit(Started(position=position, worker=self._name))
                case "phase":
                    phase, earlier = message["name"], message.get("report", "")
                case "device":
                    self._check_device(message)
                case "finished":
                    facts = {name: message[name] for name in ("outcome", "report", "ends_lane")}
                    facts |= self._meter.read(position).times
                    self._finish(Finished(position=position, output=worker.output.take(), **facts), collection)
                    return message
        reading = self._meter.read(position if phase else None, message)
        if phase is None:
            self._queue.appendleft(position)
            self._false_starts += 1
            self._report_death(message, "between tests", fatal=self._false_starts >= _MOST_FALSE_STARTS)
        else:
            self._finish(_died_in(position, message, phase, earlier, reading), collection)
        return None

    def _finish(self, finished: Finished, collection: Collection) -> None:
        self._link.emit(finished)
        self._pool.failed[collection.ids[finished.position]] = finished.outcome in BAD
        # The head counts for the whole lane, but would answer too late to hold back this slot's next test.
        if finished.ends_lane or (
            finished.outcome in BAD and 0 < collection.max_failures <= self._pool.count_failure()
        ):
            self._link.deliver(Stop(when="soon"))

    def _check_device(self, message: Message) -> None:
        seen = SeenDevice.model_validate(message["device"])
        self._link.emit(Observed(versions=message["versions"], device=seen))
        if wrong := mismatch(self._context.card, seen, self._context.host.table):
            self._link.emit(Problem(message=wrong, fatal=True))
            self._link.deliver(Stop(when="soon"))

    def _retire(self, worker: Worker, collection: Collection, *, spent: bool) -> None:
        """A spent worker's failure is on record already, so how it ends is not held against the lane."""
        worker.send({"stop": True})
        limit = self._context.limit("test")
        if spent:
            limit = Limit.from_now(min(limit.seconds, _SPENT_EXIT_SECONDS), limit.name, limit.aborted)
        while not isinstance(death := worker.receive(lambda: limit if limit.passed() else None), Death):
            pass
        self._meter.read(None, death)
        session = worker.session.take()
        if text := session + death.output:
            self._link.emit(Logged(title=f"worker {self._name}", text=text))
        if spent:
            return
        usual = (0, _TESTS_FAILED, *([] if collection.ids else [_NO_TESTS]))
        if death.overran or death.status not in usual or (death.status and death.stack):
            self._report_death(death, "at exit, after its last test", fatal=False)
        elif death.status == _TESTS_FAILED:
            message = f"pytest exited with status 1 though no test failed: {last_words(session + death.output)}"
            self._link.emit(Problem(message=message, log=session + death.output, unless_failed=True))

    def _report_death(self, death: Death, when: str, *, fatal: bool) -> None:
        log = with_output(death.stack, death.output)
        cause = f": {last_words(death.output)}" if death.output.strip() and not death.stack else "."
        self._link.emit(
            Problem(message=f"A worker {death} {when}{cause}", log=log, signal=death.crash_signal, fatal=fatal)
        )


def _died_in(position: int, death: Death, phase: str, earlier: str, reading: Reading) -> Finished:
    signal = signal_name(death.status)
    during = "the build" if phase == "build" else f"the test's {phase}"
    parts = [f"The worker {death} during {during}{reading.doing}."]
    if death.overran:
        parts[0] += " Its processes were killed."
    elif signal == "SIGKILL":
        parts[0] += " Crosswarp did not send it; the usual sender is the kernel's out-of-memory killer."
    parts.append(death.stack or "The process could leave no Python stack.")
    if earlier:
        parts.append(f"The test had already failed:\n{earlier}")
    return Finished(
        position=position,
        outcome="timeout" if death.overran else "crashed",
        **reading.times,
        in_compiler=reading.interrupted is not None,
        report="\n\n".join(parts),
        output=death.output,
        signal=signal,
    )
