"""One lease from start to end: prepare the workspace, run the lane's kind on the card, deliver what it leaves."""

import functools
import traceback
from collections.abc import Callable

from crosswarp_agent.access.entering import entered
from crosswarp_agent.health.watch import watched
from crosswarp_agent.host import Host
from crosswarp_agent.kinds import bench, command, compile, extract, pytest, repro
from crosswarp_agent.lease.context import Context
from crosswarp_agent.lease.link import Link
from crosswarp_agent.lease.opening import opened, prepare, preparing
from crosswarp_agent.processes.commands import AbortedError
from crosswarp_jobs.events import Ended, Order, Problem

KINDS: dict[str, Callable[[Context], None]] = {
    "pytest": pytest.run,
    "command": command.run,
    "compile": compile.run,
    "extract": extract.run,
    "repro": repro.run,
}


def execute(order: Order, host: Host, link: Link) -> None:
    try:
        with preparing(order, link) as steps, entered(order, host, functools.partial(setattr, link, "mask")) as host:
            if order.lane.kind == "bench":
                bench.work(order, host, link)
            elif order.card is None:
                prepare(order, host, link, steps)
            else:
                with opened(order, host, link, steps, watched(order, host, link)) as context:
                    KINDS[order.lane.kind](context)
    except AbortedError:
        pass
    except Exception as error:
        link.emit(Problem(message=f"The agent failed: {error}", log=traceback.format_exc(), fatal=True, farm=True))
    finally:
        link.emit(Ended())
