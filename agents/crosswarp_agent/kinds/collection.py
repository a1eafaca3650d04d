"""A worker's start: following it through import and collection, and accounting for it if it dies there."""

from dataclasses import dataclass
from pathlib import Path

from crosswarp_agent.compiles.meter import Meter
from crosswarp_agent.kinds.matching import line_up
from crosswarp_agent.kinds.pool import Pool
from crosswarp_agent.processes.commands import Limit
from crosswarp_agent.processes.output import last_words
from crosswarp_agent.processes.worker import Death, Message, Worker
from crosswarp_jobs.events import Collected, Logged, Noted, Observed, Problem, Stop
from crosswarp_jobs.results import with_output

_MOST_FATAL_FILES = 5
_USAGE_ERROR = 4


class SurplusError(Exception):
    """The lane has nothing left for this worker, which is still importing."""


@dataclass(frozen=True)
class Collection:
    ids: list[str]
    indexes: list[int | None]
    """Where this worker has each of the lane's tests."""
    max_failures: int


def collect(pool: Pool, worker: Worker, meter: Meter, name: str, *, needed: bool) -> Collection | bool:
    """Without a collection, whether another worker should try. A `needed` worker has tests waiting for it."""
    link = pool.context.link
    meter.start("collect")

    def overrun() -> Limit | None:
        if link.stopping.is_set() or (link.surplus.is_set() and not needed):
            raise SurplusError
        return meter.overrun()

    file = None
    while not isinstance(message := worker.receive(overrun), Death):
        match message["kind"]:
            case "configured" if message["workers"] and pool.context.lane.workers is None:
                pool.grow(message["workers"])
            case "importing":
                file = message["file"]
            case "collection_error":
                text = f"Collection error in {message['id'] or 'the suite'}: {last_words(message['log'])}"
                link.emit(Problem(message=text, log=message["log"]))
                pool.failed[message["id"]] = True
            case "collection_skip":
                link.emit(Noted(message=f"{message['id']} was skipped whole: {message['reason']}"))
            case "collected":
                if output := worker.output.take():
                    link.emit(Logged(title=f"worker {name}, while collecting", text=output))
                meter.read(None)
                return _agree(pool, message)
    return _account_for(pool, worker, message, file, meter.read(None, message).doing)


def _agree(pool: Pool, message: Message) -> Collection:
    link, ids = pool.context.link, message["ids"]
    link.emit(Observed(versions=message["versions"]))
    if message.get("collect_only"):
        link.emit(Problem(message="Nothing ran: pytest was given --collect-only.", fatal=True))
        link.deliver(Stop(when="soon"))
    max_failures = message.get("max_failures", 0)
    if message.get("last_failed"):
        pool.last_failed_file = Path(message["last_failed"])
    planned = link.plan(Collected(ids=ids, max_failures=max_failures, junitxml=message.get("junitxml")))
    indexes = line_up(planned, ids)
    if other := next(
        (name for name, at in zip(planned, indexes, strict=True) if at is not None and ids[at] != name), None
    ):
        function = other.partition("[")[0]
        link.emit(Noted(message=f"Ids differ between workers, as in {function}, so those were matched by position."))
    if extra := sorted(set(range(len(ids))) - set(indexes)):
        text = f"Workers disagree on what the tests are: one also collected {len(extra)} that did not run"
        link.emit(Problem(message=f"{text}.", log="\n".join(ids[index] for index in extra[:200])))
    return Collection(planned, indexes, max_failures)


def _account_for(pool: Pool, worker: Worker, death: Death, file: str | None, doing: str) -> bool:
    output = death.output + worker.session.take()
    crashed = bool(death.stack) or death.status < 0 or (bool(file) and death.status != _USAGE_ERROR)
    again = bool(file) and crashed and not death.overran and len(pool.fatal_files) < _MOST_FATAL_FILES
    if again:
        pool.fatal_files.add(str(file))
        pool.failed[str(file)] = True
    if crashed:
        message = f"The worker {death} while {f'importing {file}' if file else 'starting or collecting'}{doing}."
    else:
        message = f"The worker {death} before any test ran: {last_words(output) or 'it printed nothing.'}"
    pool.context.link.emit(
        Problem(message=message, log=with_output(death.stack, output), signal=death.crash_signal, fatal=not again)
    )
    return again
