"""Files that only their owner may read."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def kept_privately(path: Path, make: Callable[[], str]) -> str:
    """The file's text, which is made on first use. Of two processes that race, both get the winner's."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as fresh, contextlib.suppress(FileExistsError):
            fresh.write(make())
            fresh.flush()
            os.fsync(fresh.fileno())
            os.link(fresh.name, path)
    return path.read_text()


def write_privately(path: Path, text: str) -> Path:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as fresh:
        fresh.write(text)
    return Path(fresh.name).replace(path)
