"""The pytest plugin: report what is collected, then run each test that the agent names."""

from __future__ import annotations

import gc
import os
import sys
import traceback
from collections.abc import Generator
from typing import Any

import pytest

from crosswarp_probe import device
from crosswarp_probe.channel import Channel, clip
from crosswarp_probe.progress import Progress
from crosswarp_probe.pytest_order import Successor, ordered_on_purpose
from crosswarp_probe.pytest_outcomes import settle, skip_reason
from crosswarp_probe.pytest_output import LogStream, StandardStreams, divert_terminal
from crosswarp_probe.pytest_streaks import Streak

_UNEVENTFUL = {"outcome": "passed", "report": "", "spent": False, "ends_lane": ""}


class Plugin:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._progress = Progress(channel.settings["progress_file"])
        self._streak = Streak(self._progress)
        self._streams = StandardStreams()
        self._reports: list[Any] = []
        self._max_failures = 0
        self._junitxml: str | None = None
        self._device_seen = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        """Take over the options that concern the whole lane, wherever they came from."""
        option = config.option
        workers = getattr(option, "numprocesses", None)
        if hasattr(option, "numprocesses"):
            option.numprocesses, option.dist, option.distload, option.tx = 0, "no", False, []
        self._junitxml, option.xmlpath = getattr(option, "xmlpath", None), None
        if option.basetemp:
            # Each process empties its own on starting.
            os.makedirs(option.basetemp, exist_ok=True)
            option.basetemp = os.path.join(option.basetemp, self._channel.settings["worker"])
        self._channel.send("configured", workers=workers)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        self._channel.catch_faults()
        self._max_failures, config.option.maxfail = config.option.maxfail or 0, 0
        divert_terminal(config, self._channel.settings["session_fd"])
        self._logs = LogStream(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.File):
            return None
        if collector.nodeid in self._channel.settings["fatal_files"]:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        self._channel.send("importing", file=collector.nodeid)
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._channel.send("collection_error", id=report.nodeid, log=clip(report.longreprtext))
        elif report.skipped:
            self._channel.send("collection_skip", id=report.nodeid, reason=clip(skip_reason(report)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        self._channel.send("importing", file=None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._channel.send(
            "collected",
            ids=[item.nodeid for item in session.items],
            max_failures=self._max_failures,
            junitxml=self._junitxml,
            last_failed=_hand_over_last_failed(session.config),
            collect_only=session.config.option.collectonly,
            versions=device.versions(),
            rootdir=str(session.config.rootpath),
            ordered=ordered_on_purpose(session),
        )
        if ahead := sys.modules.get("crosswarp_probe.compiles.ahead.client"):
            ahead.refresh()
        successor = Successor(session, self._channel, self._progress)
        while "run" in (order := self._channel.receive()):
            self._obey(session, order, successor)
        # The agent has every failure already.
        session.config.option.tbstyle = "no"
        # On its way out pytest walks the whole heap several times, which takes seconds with torch loaded.
        gc.freeze()
        return True

    def _obey(self, session: pytest.Session, order: dict[str, Any], successor: Successor) -> None:
        """Run the test, and go on through `more` for as long as there is nothing to report."""
        tests = [order["run"], order["next"], *order["more"]]
        self._streak.begin()
        for place in range(len(tests) - 1):
            item = session.items[tests[place]]
            following = successor.begin(item, tests[place + 1], firm=order["firm"])
            self._progress.phase = "set-up"
            if order["ask_first"]:
                self._channel.send("may_start")
                self._channel.receive()
            ending = self._run(session, item, following)
            if ending != _UNEVENTFUL or place == len(tests) - 2 or not self._streak.extend():
                self._channel.send("finished", **ending)
                return

    def _run(self, session: pytest.Session, item: pytest.Item, following: pytest.Item | None) -> dict[str, Any]:
        self._streams.restore()
        self._reports = []
        self._logs.caplog_in_use = False
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            outcome, text = settle(self._reports)
            spent = False
        except BaseException:
            outcome, text, spent = "error", f"The test ended pytest's session.\n{traceback.format_exc(-4)}", True
        if self._channel.in_child:
            os._exit(1 if outcome in ("failed", "error") else 0)
        # Launches are asynchronous: without this wait, a fault would surface in some later test.
        asked, fault = device.synchronize()
        if fault and outcome in ("passed", "xpassed", "skipped"):
            outcome, text = "failed", f"The test left the device in error:\n{fault}"
        if not self._device_seen and (seen := device.seen()):
            self._device_seen = True
            self._progress.halt()
            self._channel.send("device", device=seen, versions=device.versions())
        return {
            "outcome": outcome,
            "report": clip(text),
            "spent": spent or bool(fault) or (not asked and outcome in ("failed", "error") and _raised_sticky(text)),
            "ends_lane": str(session.shouldstop or session.shouldfail or ""),
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        self._logs.caplog_in_use |= fixturedef.argname == "caplog"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        self._progress.phase = "call"
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        self._progress.phase = "teardown"
        if any(report.failed for report in self._reports):
            self._progress.halt()
            self._channel.send("failed_so_far", report=clip(settle(self._reports)[1]))
        yield

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)


def _hand_over_last_failed(config: Any) -> str | None:
    """The file that the agent keeps from now on."""
    plugin = config.pluginmanager.get_plugin("lfplugin")
    if plugin is None:
        return None
    config.pluginmanager.unregister(plugin)
    return str(config.cache._cachedir / "v/cache/lastfailed")


def _raised_sticky(report: str) -> bool:
    """The message decides only where no device can be asked. The report also quotes source, which proves nothing."""
    errors = [line for line in report.splitlines() if line.startswith("E ")]
    return device.sticky("\n".join(errors) or report)
