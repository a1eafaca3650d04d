"""What is learnt from a dead process, as sections of its log. They never decide a failure's kind or signature."""

import re
from dataclasses import dataclass
from typing import Any

SECTIONS = _KERNEL, _STACK = "last kernel", "native stack"
_KERNEL_LINE = re.compile(rf"^----- {_KERNEL} -----\n(.+), threads_per_warp (\d+), was ", re.MULTILINE)


@dataclass(frozen=True)
class LastKernel:
    name: str
    threads_per_warp: int
    launched: bool
    """Otherwise it was compiled."""


def sections(kernel: LastKernel | None, native_stack: str) -> str:
    """They go last in a report: each runs to the next heading."""
    parts = []
    if kernel:
        what = f"{kernel.name}, threads_per_warp {kernel.threads_per_warp}"
        parts.append(f"----- {_KERNEL} -----\n{what}, was {'launched' if kernel.launched else 'compiled'} last.")
    if native_stack:
        parts.append(f"----- {_STACK} -----\n{native_stack}")
    return "\n".join(parts)


def kernel_fields(log: str) -> dict[str, Any]:
    """A failure's `kernel` and `threads_per_warp`."""
    found = _KERNEL_LINE.search(log)
    return {"kernel": found[1], "threads_per_warp": int(found[2])} if found else {}
