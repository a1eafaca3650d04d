"""The tests that a lane's skip lists name."""

from collections.abc import Sequence
from pathlib import Path

from crosswarp_agent.lease.context import Context


def skipped(context: Context, ids: Sequence[str], rootdir: Path) -> dict[int, str]:
    """The reason for each position that is not to run. Called once in a lease; `ids` start at pytest's `rootdir`."""
    return {}
