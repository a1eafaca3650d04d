"""Reporting a worker's start: lining its tests up with the lane's, or accounting for its death."""

from dataclasses import dataclass
from pathlib import Path

from crosswarp_agent.kinds.matching import line_up
from crosswarp_agent.kinds.pool import Pool
from crosswarp_agent.kinds.runner import Start, traces
from crosswarp_agent.lease import repeating
from crosswarp_agent.processes.output import last_words
from crosswarp_agent.processes.worker import Death, Message
from crosswarp_jobs.events import Collected, Logged, Noted, Observed, Problem, Stop
from crosswarp_jobs.results import with_output

_MOST_FATAL_FILES = 5
_USAGE_ERROR = 4


@dataclass(frozen=True)
class Collection:
    ids: list[str]
    indexes: list[int | None]
    """Where this worker has each of the lane's tests."""
    size: int
    max_failures: int


def report_start(pool: Pool, name: str, start: Start) -> Collection | bool:
    """Without a collection, whether another worker should try."""
    link = pool.context.link
    for error in start.errors:
        text = f"Collection error in {error['id'] or 'the suite'}: {last_words(error['log'])}"
        link.emit(Problem(message=text, log=error["log"]))
        pool.failed[error["id"]] = True
    for skip in start.skips:
        link.emit(Noted(message=f"{skip['id']} was skipped whole: {skip['reason']}"))
    if start.death:
        return _account_for(pool, start, start.death)
    assert start.collected is not None
    if start.output:
        link.emit(Logged(title=f"worker {name}, while collecting", text=start.output))
    pool.spares.learn(start)
    return _agree(pool, start.collected)


def _agree(pool: Pool, message: Message) -> Collection:
    link, lane, ids = pool.context.link, pool.context.lane, message["ids"]
    link.emit(Observed(versions=message["versions"]))
    if message.get("collect_only"):
        link.emit(Problem(message="Nothing ran: pytest was given --collect-only.", fatal=True))
        link.deliver(Stop(when="soon"))
    max_failures = message.get("max_failures", 0)
    if message.get("last_failed"):
        pool.last_failed_file = Path(message["last_failed"])
    facts = {
        "max_failures": max_failures,
        "junitxml": message.get("junitxml"),
        "ordered": message.get("ordered", False),
    }
    planned = link.plan(Collected(ids=repeating.offered(lane, ids), **facts))
    indexes = line_up(planned, ids)
    if other := next(
        (name for name, at in zip(planned, indexes, strict=True) if at is not None and ids[at] != name), None
    ):
        function = other.partition("[")[0]
        link.emit(Noted(message=f"Ids differ between workers, as in {function}, so those were matched by position."))
    if (extra := sorted(set(range(len(ids))) - set(indexes))) and not (lane.repeat and lane.repeat.chosen):
        text = f"Workers disagree on what the tests are: one also collected {len(extra)} that did not run"
        link.emit(Problem(message=f"{text}.", log="\n".join(ids[index] for index in extra[:200])))
    pool.take_up(planned, message.get("rootdir"))
    return Collection(planned, indexes, len(ids), max_failures)


def _account_for(pool: Pool, start: Start, death: Death) -> bool:
    file, output = start.file, start.output
    crashed = bool(death.stack) or death.status < 0 or (bool(file) and death.status != _USAGE_ERROR)
    again = bool(file) and crashed and not death.overran and len(pool.fatal_files) < _MOST_FATAL_FILES
    if again:
        pool.fatal_files.add(str(file))
        pool.failed[str(file)] = True
    if crashed:
        message = f"The worker {death} while {f'importing {file}' if file else 'starting or collecting'}{start.doing}."
    else:
        message = f"The worker {death} before any test ran: {last_words(output) or 'it printed nothing.'}"
    pool.context.link.emit(
        Problem(message=message, log=with_output(traces(death), output), signal=death.crash_signal, fatal=not again)
    )
    return again
