"""A job's `requirements`: what they amount to, and installing them."""

import datetime
import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from crosswarp_agent.workspace import overlay
from crosswarp_agent.workspace.steps import Steps

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(.+?)(?:\s+#.*)?")
_LOCAL = re.compile(r"^\.|\bfile:|^(?!.*://)(-e|-f|--editable|--find-links|.*/|.*\.(whl|zip|tar\.gz)\b)")
_MOVING = re.compile(r"^--pre\b|\bgit\+(?!.*@[0-9a-f]{40})")


class Requirements:
    def __init__(self, lines: Sequence[str], source: Path) -> None:
        self._source = source
        self._lines = [line.strip() for line in lines]
        self._expanded = list(_expand(self._lines, source, set()))

    @property
    def use_the_source(self) -> bool:
        """They name files on disk, so they cannot be shared with another workspace."""
        return any(_LOCAL.search(line) for line in self._expanded)

    def key(self, *context: object) -> str:
        """Nightly builds and branches are looked up again each day."""
        day = datetime.date.today() if any(_MOVING.search(line) for line in self._expanded) else None
        return hashlib.sha256(repr((self._expanded, day, context)).encode()).hexdigest()[:16]

    def install(self, folder: Path, env: Mapping[str, str], steps: Steps) -> None:
        # Without --upgrade, a nightly build would be satisfied by the lab's own release.
        upgrade = ["--upgrade"] if "--pre" in self._expanded else []
        with tempfile.NamedTemporaryFile("w", prefix="requirements-", suffix=".txt") as file:
            for line in self._lines:
                included = _included(line, self._source)
                print(f"{included[0]} {shlex.quote(str(included[1]))}" if included else line, file=file, flush=True)
            argv = [str(folder / "bin/python"), "-m", "pip", "install", "--no-input", *upgrade, "-r", file.name]
            steps.run("requirements", argv, overlay.environment(folder, env), self._source, logged=True)


def _included(line: str, folder: Path) -> tuple[str, Path] | None:
    match = _INCLUDE.fullmatch(line)
    if not match or "://" in match[2]:
        return None
    return match[1], Path(os.path.normpath(folder / match[2].strip("'\"")))


def _expand(lines: Sequence[str], folder: Path, seen: set[Path]) -> Iterator[str]:
    for line in map(str.strip, lines):
        included = _included(line, folder)
        if included and included[1].is_file() and included[1] not in seen:
            seen.add(included[1])
            yield included[0]
            yield from _expand(included[1].read_text(errors="replace").splitlines(), included[1].parent, seen)
        elif line and not line.startswith("#"):
            yield line
