"""Starting this command afresh in the same process, which a service manager does not notice."""

import contextlib
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn


@dataclass(frozen=True)
class Start:
    """How this process began. Take it before Ray changes the environment and the folder."""

    words: Sequence[str] = field(default_factory=lambda: sys.argv[1:])
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    folder: Path = field(default_factory=Path.cwd)

    def again(self, variables: Mapping[str, str], keep: int | None = None) -> NoReturn:
        """Beside the standard streams, only the descriptor `keep` stays open."""
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                os.set_inheritable(descriptor, descriptor <= 2 or descriptor == keep)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        program = [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
        # Started by its own name, the script keeps that name in `ps`.
        if program[1:] == sys.argv[:1] and os.access(sys.argv[0], os.X_OK):
            program = sys.argv[:1]
        os.execve(program[0], [*program, *self.words], {**self.env, **variables})


def keep_token_from_ps(token: str | None) -> None:
    """Every user of a host can read a command line, and only its owner can read an environment."""
    if token and (words := without_token(sys.argv[1:])) != sys.argv[1:]:
        Start(words).again({"CROSSWARP_TOKEN": token})


def without_token(words: Sequence[str]) -> list[str]:
    kept, rest = [], iter(words)
    for word in rest:
        if word == "--token":
            next(rest, None)
        elif not word.startswith("--token="):
            kept.append(word)
    return kept
