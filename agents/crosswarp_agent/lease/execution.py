"""One lease from start to end: prepare the workspace, run the lane's kind on the card, deliver the artifacts."""

import contextlib
import hashlib
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from crosswarp_agent.host import Host
from crosswarp_agent.http import HeadApi
from crosswarp_agent.kinds import command, pytest
from crosswarp_agent.lease.context import Context
from crosswarp_agent.lease.link import Link
from crosswarp_agent.processes.commands import AbortedError, Limit
from crosswarp_agent.workspace import listing
from crosswarp_agent.workspace.interpreter import overlaid
from crosswarp_agent.workspace.preparation import Preparer
from crosswarp_agent.workspace.steps import PreparationError, Steps
from crosswarp_jobs.errors import CrosswarpError
from crosswarp_jobs.events import Ended, Logged, Noted, Observed, Order, Problem
from crosswarp_jobs.units import format_size

MAX_ARTIFACT_BYTES = 1024**3
KINDS: dict[str, Callable[[Context], None]] = {"pytest": pytest.run, "command": command.run}


def execute(order: Order, host: Host, link: Link) -> None:
    steps = Steps(Limit.from_now(order.lane.timeout.setup, "timeout.setup", link.aborted))
    try:
        _work(order, host, link, steps)
    except AbortedError:
        pass
    except PreparationError as error:
        link.emit(Problem(message=str(error), log=error.log, fatal=True))
    except Exception as error:
        link.emit(Problem(message=f"The agent failed: {error}", log=traceback.format_exc(), fatal=True, farm=True))
    finally:
        for title, text in steps.log:
            link.emit(Logged(title=title, text=text))
        link.emit(Ended())


def _work(order: Order, host: Host, link: Link, steps: Steps) -> None:
    lane = order.lane
    preparer = Preparer(lane.preparation, order.run_key, host, steps)
    cwd = preparer.folder / lane.cwd
    if order.card is None:
        with _artifacts(order, cwd, host, link, only_on_error=True), preparer.workspace(lane.env):
            return
    with preparer.workspace(lane.env) as workspace:
        if not cwd.is_dir():
            raise PreparationError(f'cwd: the source has no folder "{lane.cwd}".')
        driver = {"driver": order.card.driver} if order.card.driver else {}
        link.emit(Observed(versions=workspace.versions | driver))
        # One seed for the lane, so that every worker collects sets in the same order.
        seed = int.from_bytes(hashlib.sha256(f"{order.run_key} {lane.id}".encode()).digest()[:4])
        env = overlaid({"PYTHONHASHSEED": str(seed), **workspace.env, "PWD": str(cwd)}, order.card.pin)
        with _artifacts(order, cwd, host, link):
            KINDS[lane.kind](Context(order.lease, lane, order.card, host, link, workspace.python, cwd, env))


@contextlib.contextmanager
def _artifacts(order: Order, cwd: Path, host: Host, link: Link, *, only_on_error: bool = False) -> Iterator[None]:
    """Deliver the matching files that are written meanwhile. Older ones belong to another lane or run."""
    before = listing.matching(cwd, order.lane.artifacts)
    wanted = True
    try:
        yield
        wanted = not only_on_error
    finally:
        if wanted and order.lane.artifacts:
            _upload(order, cwd, listing.changed(before, listing.matching(cwd, order.lane.artifacts)), host, link)


def _upload(order: Order, cwd: Path, names: listing.Listing, host: Host, link: Link) -> None:
    with HeadApi(host.head_url, host.token) as head:
        for name in names:
            shown = name.encode(errors="replace").decode()
            try:
                if not (cwd / name).resolve().is_relative_to(cwd.resolve()):
                    raise CrosswarpError("it is a link that leads out of the source")
                if (cwd / name).stat().st_size > MAX_ARTIFACT_BYTES:
                    raise CrosswarpError(f"it is larger than {format_size(MAX_ARTIFACT_BYTES)}")
                head.upload(f"/leases/{order.lease}/artifact", cwd / name, name=shown)
            except (CrosswarpError, OSError) as error:
                link.emit(Noted(message=f"The artifact {shown} was not delivered: {error}"))
