"""Lining up one worker's collection with the lane's, where ids hold things that differ between processes."""

from collections import defaultdict, deque
from collections.abc import Sequence


def line_up(lane: Sequence[str], worker: Sequence[str]) -> list[int | None]:
    """For each of the lane's tests, its index in the worker's collection."""
    if lane == worker:
        return list(range(len(lane)))
    found: list[int | None] = [None] * len(lane)
    theirs = _by_function(worker)
    for function, positions in _by_function(lane).items():
        indexes = theirs.get(function, [])
        by_id: dict[str, deque[int]] = defaultdict(deque)
        for index in indexes:
            by_id[worker[index]].append(index)
        matches = [by_id[lane[each]].popleft() if by_id[lane[each]] else None for each in positions]
        by_position = None in matches and len(indexes) == len(positions)
        for position, match in zip(positions, indexes if by_position else matches, strict=True):
            found[position] = match
    return found


def _by_function(ids: Sequence[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(ids):
        file, _, rest = name.partition("::")
        groups[f"{file}::{rest.partition('[')[0]}"].append(index)
    return groups
