"""One lease from start to end: prepare the workspace, run the lane's kind on the card, deliver what it leaves."""

import functools
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

from crosswarp_agent.access.entering import entered
from crosswarp_agent.compiles.environment import cold_cache_env
from crosswarp_agent.compiles.reported import read_reported
from crosswarp_agent.compiles.supply import Supply
from crosswarp_agent.health.watch import watched
from crosswarp_agent.host import Host
from crosswarp_agent.kinds import command, compile, extract, pytest, repro
from crosswarp_agent.lease import repeating
from crosswarp_agent.lease.artifacts import delivered
from crosswarp_agent.lease.context import Context
from crosswarp_agent.lease.link import Link
from crosswarp_agent.processes.commands import AbortedError, Limit
from crosswarp_agent.workspace.interpreter import overlaid
from crosswarp_agent.workspace.preparation import Preparer
from crosswarp_agent.workspace.steps import PreparationError, Steps
from crosswarp_jobs.events import Compiled, Ended, Logged, Observed, Order, Problem
from crosswarp_jobs.repeats import hash_seed

KINDS: dict[str, Callable[[Context], None]] = {
    "pytest": pytest.run,
    "command": command.run,
    "compile": compile.run,
    "extract": extract.run,
    "repro": repro.run,
}


def execute(order: Order, host: Host, link: Link) -> None:
    steps = Steps(Limit.from_now(order.lane.timeout.setup, "timeout.setup", link.aborted))
    try:
        with entered(order, host, functools.partial(setattr, link, "mask")) as host:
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
    preparer = Preparer(order, host, steps)
    cwd = preparer.folder / lane.cwd
    if order.card is None:
        with delivered(order, cwd, host, link, only_on_error=True), preparer.workspace(lane.env):
            return
    with preparer.workspace(lane.env) as workspace, tempfile.TemporaryDirectory(dir=host.scratch) as name:
        if not cwd.is_dir():
            raise PreparationError(f'cwd: the source has no folder "{lane.cwd}".')
        driver = {"driver": order.card.driver} if order.card.driver else {}
        link.emit(Observed(versions=workspace.versions | driver))
        scratch = Path(name)
        (results := scratch / "results").mkdir()
        seed = (lane.repeat and lane.repeat.hash_seed) or hash_seed(order.run_key, lane.id)
        env = {"PYTHONHASHSEED": str(seed), **workspace.env, "PWD": str(cwd), "CROSSWARP_RESULTS": str(results)}
        env |= cold_cache_env(scratch / "cache") if lane.cache == "cold" else {}
        env = overlaid(env, order.card.pin)
        with (
            watched(order, host, link),
            delivered(order, cwd, host, link),
            Supply(order, host, link, workspace, cwd, env, scratch) as supply,
        ):
            context = Context(order, order.card, host, link, workspace.python, cwd, supply.env, scratch, supply)
            KINDS[lane.kind](repeating.as_before(context, workspace.sites))
        compiles, problems = read_reported(results)
        if compiles:
            link.emit(Compiled(position=None, compiles=compiles))
        for problem in problems:
            link.emit(Problem(message=problem))
