"""The workers of one lease: a slot for each, refilled with a fresh process whenever its worker is lost."""

import itertools
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from crosswarp_agent.lease.context import Context
from crosswarp_jobs.events import Stop
from crosswarp_jobs.jobfile.values import MAX_WORKERS


class Pool:
    def __init__(self, context: Context, module: str, settings: Mapping[str, object], *, looks_ahead: bool) -> None:
        """A worker that `looks_ahead` has to know each test's successor before it starts the test."""
        self.looks_ahead = looks_ahead
        self.context = context
        self.module = module
        self.settings = settings
        self.fatal_files: set[str] = set()
        """Files whose import kills a worker. Later workers leave them out."""
        self.failures = 0
        self.failed: dict[str, bool] = {}
        self.last_failed_file: Path | None = None
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._threads = ThreadPoolExecutor(MAX_WORKERS)
        self._slots: list[Future[None]] = []

    @property
    def size(self) -> int:
        with self._lock:
            return len(self._slots)

    def run(self, serve: Callable[["Pool", int], None], workers: int | str) -> None:
        self._serve = serve
        with self._threads:
            self.grow(workers)
            for slot in self._slots:
                slot.exception()
        for slot in self._slots:
            slot.result()

    def grow(self, workers: int | str) -> None:
        wanted = min(workers if isinstance(workers, int) else self.context.host.cores, MAX_WORKERS)
        with self._lock:
            for number in range(len(self._slots), wanted):
                self._slots.append(self._threads.submit(self._slot, number))

    def _slot(self, number: int) -> None:
        try:
            self._serve(self, number)
        except BaseException:
            self.context.link.deliver(Stop(when="soon"))
            raise

    def name_worker(self) -> str:
        return f"w{self.context.order.lease}-{next(self._numbers)}"

    def count_failure(self) -> int:
        with self._lock:
            self.failures += 1
            return self.failures
