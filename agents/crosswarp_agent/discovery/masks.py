"""The lists of indices and UUIDs that CUDA, ROCr and HIP take in their *_VISIBLE_DEVICES variables."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def entries(mask: str) -> list[str]:
    """A mask's entries, up to the first that is neither an index nor a UUID."""
    found = []
    for entry in map(str.strip, mask.split(",")):
        if index_of(entry) is None and not entry.upper().startswith(("GPU-", "MIG-")):
            break
        found.append(entry)
    return found


def index_of(entry: str) -> int | None:
    return int(entry) if entry.isascii() and entry.isdigit() and len(entry) < 10 else None


def select(devices: Sequence[T], mask: str | None, uuid_of: Callable[[T], str | None]) -> list[T]:
    """The devices that a mask shows, in its order. An entry that names no new device ends the list."""
    if mask is None:
        return list(devices)
    shown: list[T] = []
    for entry in entries(mask):
        if (index := index_of(entry)) is not None:
            named = devices[index : index + 1]
        else:
            named = [device for device in devices if (uuid_of(device) or "").lower().startswith(entry.lower())]
        if len(named) != 1 or named[0] in shown:
            break
        shown.append(named[0])
    return shown


def nth_entry(index: int, mask: str | None) -> str | None:
    """What to put in a mask to show only the nth device that it shows now."""
    if mask is None:
        return str(index)
    allowed = entries(mask)
    return allowed[index] if index < len(allowed) else None
