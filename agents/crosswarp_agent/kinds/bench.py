"""A benchmark's variants on one card, taking turns in fresh processes."""

from crosswarp_agent.host import Host
from crosswarp_agent.lease.link import Link
from crosswarp_jobs.events import Order


def work(order: Order, host: Host, link: Link) -> None:
    raise NotImplementedError
