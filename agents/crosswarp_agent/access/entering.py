"""A lease's first step: take the job's secrets, hide them from its output, and give up the agent's rights."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator

from crosswarp_agent.access.job_user import for_jobs
from crosswarp_agent.access.masking import Mask
from crosswarp_agent.host import Host
from crosswarp_agent.http import HeadApi, UnreachableError
from crosswarp_agent.workspace.steps import PreparationError
from crosswarp_jobs.errors import InputError
from crosswarp_jobs.events import Order
from crosswarp_jobs.secrets import values_of

_PATIENCE_SECONDS = 120


@contextlib.contextmanager
def entered(order: Order, host: Host, use_mask: Callable[[Mask], None]) -> Iterator[Host]:
    """Gives the host as the job has it, with the lane's secrets in its environment."""
    of_the_run, names = _ask(order, host), order.lane.secrets
    try:
        values = values_of(names, host.env | of_the_run)
    except InputError as error:
        raise PreparationError(str(error)) from None
    if missing := [name for name in names if name not in values]:
        raise PreparationError(
            f"secrets: {', '.join(missing)} has no value. Set it in the environment of `crosswarp run`, or the agent's."
        )
    # Another lane's secret can turn up here too: in a shared workspace, or in an embedded run's environment.
    use_mask(Mask((of_the_run | values).values(), [host.token, os.environ.get("RAY_AUTH_TOKEN", "")]))
    with for_jobs(host) as seen:
        inherited = {name: value for name, value in seen.env.items() if of_the_run.get(name) != value}
        yield seen.model_copy(update={"env": inherited | values})


def _ask(order: Order, host: Host) -> dict[str, str]:
    """A short break in the link must not fail the lane. After a long one the head has ended this lease."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with HeadApi(host.head_url, host.token) as head:
        while True:
            try:
                return dict(json.loads(head.call("GET", f"/leases/{order.lease}/secrets", timeout=10)))
            except UnreachableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)
