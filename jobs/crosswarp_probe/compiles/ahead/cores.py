"""A host's budget of cores for compiling ahead.

Holding a core is holding a name among the kernel's abstract sockets. That spans every lease, agent and user on the
host, needs no file, and ends with its holder. Nothing listens on them.
"""

from __future__ import annotations

import socket
from collections.abc import Iterable


def _hold(name: str) -> socket.socket | None:
    held = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        held.bind(f"\0crosswarp-{name}")
    except OSError:
        held.close()
        return None
    return held


def take(cores: Iterable[int]) -> socket.socket | None:
    """Close it to give the core back."""
    return next(filter(None, (_hold(f"core-{core}") for core in cores)), None)


def announce_need() -> socket.socket | None:
    """While this is open, a test is waiting for a core, and guesses take none."""
    return _hold("core-needed")


def needed_elsewhere() -> bool:
    if held := announce_need():
        held.close()
    return held is None
