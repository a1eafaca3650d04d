"""The `pytest` kind: long-lived workers that each collect the suite and run the tests that they are given."""

from crosswarp_agent.kinds import last_failed
from crosswarp_agent.kinds.pool import Pool
from crosswarp_agent.kinds.runner import pytest_settings
from crosswarp_agent.kinds.slot import serve
from crosswarp_agent.lease.context import Context


def run(context: Context) -> None:
    pool = Pool(context, "pytest_worker", pytest_settings(context))
    try:
        pool.run(serve, context.lane.workers or 1)
    finally:
        if pool.last_failed_file and pool.failed:
            last_failed.update(pool.last_failed_file, pool.failed)
