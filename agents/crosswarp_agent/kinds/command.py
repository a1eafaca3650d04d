"""The `command` kind: one shell script on one card, judged by its exit status and by its JUnit files."""

import dataclasses
from collections.abc import Callable

from crosswarp_agent.compiles.meter import Meter, Reading
from crosswarp_agent.kinds import junit
from crosswarp_agent.lease.context import Context
from crosswarp_agent.processes.output import last_words
from crosswarp_agent.processes.scripts import run_script
from crosswarp_agent.processes.tree import signal_name
from crosswarp_agent.processes.worker import Death
from crosswarp_agent.workspace import listing
from crosswarp_jobs.events import Collected, Finished, Logged, Problem, Started
from crosswarp_jobs.results import Outcome

_WORKER = "command"
_SEVERITY = ("crashed", "failed", "error", "passed", "xfailed", "skipped")


def run(context: Context) -> None:
    if context.lane.junit:
        _run_with_reports(context)
    else:
        _run_as_one_test(context)


def execute(context: Context, position: int | None, keep: Callable[[str], None]) -> tuple[Death, Reading]:
    meter = Meter(context)
    meter.start("test", many_tests=True)
    env = {"PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1", **meter.env}
    ended = run_script(context.lane.command, env, context.cwd, meter.overrun, keep)
    meter.postpone(ended.postmortem_seconds)
    return ended, meter.read(position, ended)


def _execute(context: Context, position: int | None) -> tuple[Death, Reading]:
    return execute(context, position, lambda output: context.link.emit(Logged(title="command", text=output)))


def _run_as_one_test(context: Context) -> None:
    link = context.link
    link.plan(Collected(ids=[context.lane.suite or "command"]))
    link.emit(Started(position=0, worker=_WORKER))
    ended, reading = _execute(context, 0)
    outcome: Outcome = (
        "passed" if ended.ok else "timeout" if ended.overran else "crashed" if ended.status < 0 else "failed"
    )
    link.emit(
        Finished(
            position=0,
            outcome=outcome,
            **reading.times,
            in_compiler=reading.interrupted is not None,
            report="" if ended.ok else f"The command {ended}{reading.doing}.\n{ended.postmortem}".strip(),
            output=ended.output,
            signal=signal_name(ended.status),
        )
    )


def _run_with_reports(context: Context) -> None:
    link = context.link
    before = listing.matching(context.cwd, context.lane.junit)
    ended, reading = _execute(context, None)
    cases = _read_reports(context, before)
    if not ended.ok:
        died = bool(ended.overran) or ended.status < 0
        cause = f"{reading.doing}." if died else f": {last_words(ended.output) or 'it printed nothing.'}"
        message = f"The command {ended}{cause}"
        log = f"{ended.output}\n{ended.postmortem}" if ended.postmortem else ended.output
        link.emit(Problem(message=message, log=log, signal=ended.crash_signal, unless_failed=ended.status == 1))
    ids = [case.id for case in cases]
    if link.plan(Collected(ids=ids)) != ids:
        link.emit(Problem(message="The command was run again and reported other tests.", fatal=True, farm=True))
        return
    for position, case in enumerate(cases):
        link.emit(Started(position=position, worker=_WORKER))
        facts = {name: value for name, value in vars(case).items() if name != "id"}
        link.emit(Finished(position=position, **facts))


def _read_reports(context: Context, before: listing.Listing) -> list[junit.Case]:
    names: dict[str, None] = {}
    for pattern in context.lane.junit:
        present = listing.matching(context.cwd, [pattern])
        if not (written := listing.changed(before, present)):
            stale = " The files that match were there before it started." if present else ""
            context.link.emit(Problem(message=f'The command wrote no JUnit file that matches "{pattern}".{stale}'))
        names |= dict.fromkeys(written)
    cases: list[junit.Case] = []
    for name in names:
        try:
            report = junit.read(context.cwd / name)
        except (ValueError, OSError) as error:
            context.link.emit(Problem(message=f"{name!r} cannot be read as JUnit: {error}."))
            continue
        if report.unexplained:
            context.link.emit(Problem(message=f"{name!r} counts {report.unexplained} failures that it does not list."))
        cases += _one_each(report.cases)
    return cases


def _one_each(cases: list[junit.Case]) -> list[junit.Case]:
    """pytest writes a second case for a failure followed by an error in teardown. The worse one stands."""
    merged: dict[str, junit.Case] = {}
    for case in cases:
        if first := merged.get(case.id):
            worse = min(first, case, key=lambda each: _SEVERITY.index(each.outcome))
            case = dataclasses.replace(worse, report=f"{first.report}\n\n{case.report}".strip())
        merged[case.id] = case
    return list(merged.values())
