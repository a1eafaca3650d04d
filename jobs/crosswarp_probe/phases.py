"""How far the current test has got, in a byte of shared memory: it outlives a crash, and writing it wakes nobody."""

from __future__ import annotations

import mmap

_PHASES = (None, "set-up", "call", "teardown", "build")


class PhaseMark:
    def __init__(self, path: str) -> None:
        with open(path, "a+b") as file:
            file.truncate(1)
            self._memory = mmap.mmap(file.fileno(), 1)

    def get(self) -> str | None:
        return _PHASES[self._memory[0] % len(_PHASES)]

    def set(self, phase: str | None) -> None:
        self._memory[0] = _PHASES.index(phase)

    def close(self) -> None:
        self._memory.close()
