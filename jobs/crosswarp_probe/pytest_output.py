"""Keep pytest's own text out of the tests' output, and log records in it."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
from typing import Any

_KEPT_RECORDS = 1000


def divert_terminal(config: Any, descriptor: int) -> None:
    """The reporter has to stay, since `log_cli` and many plugins write through it."""
    os.set_inheritable(descriptor, False)
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    with contextlib.suppress(AttributeError):
        raw = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False))
        reporter._tw._file = io.TextIOWrapper(raw, "utf-8", "replace", line_buffering=True)
        # Whole lines are enough. pytest would flush each test's dot, and wake the agent for it.
        reporter._tw.flush = lambda: None


class StandardStreams:
    """pytest's capture puts these back for every test, so suites get away with closing or replacing them."""

    def __init__(self) -> None:
        self._descriptors = {number: os.dup(number) for number in (0, 1, 2)}
        self._streams = {"stdout": sys.stdout, "stderr": sys.stderr}

    def restore(self) -> None:
        for number, saved in self._descriptors.items():
            os.dup2(saved, number)
        for number, name in enumerate(self._streams, 1):
            try:
                self._streams[name].flush()
            except (ValueError, OSError):
                self._streams[name] = open(number, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
            setattr(sys, name, self._streams[name])


class LogStream:
    """pytest holds a test's log records in memory until the test ends, so a crash loses them and a flood fills it."""

    def __init__(self, config: Any) -> None:
        self.caplog_in_use = False
        self._descriptor = os.dup(2)
        plugin = config.pluginmanager.get_plugin("logging-plugin")
        if hasattr(plugin, "report_handler") and hasattr(plugin, "caplog_handler"):
            self._report, self._caplog = plugin.report_handler, plugin.caplog_handler
            self._keep = self._caplog.emit
            self._report.emit, self._caplog.emit = self._write, self._keep_recent

    def _write(self, record: logging.LogRecord) -> None:
        os.write(self._descriptor, (self._report.format(record) + "\n").encode("utf-8", "replace"))

    def _keep_recent(self, record: logging.LogRecord) -> None:
        if not self.caplog_in_use and len(self._caplog.records) >= _KEPT_RECORDS:
            self._caplog.records.clear()
            self._caplog.stream = io.StringIO()
        self._keep(record)
