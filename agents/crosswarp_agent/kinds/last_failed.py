"""pytest's record for --lf and --ff. A worker that dies cannot write it, and each knows only its own tests."""

import contextlib
import fcntl
import json
from collections.abc import Mapping
from pathlib import Path


def update(path: Path, failed: Mapping[str, bool]) -> None:
    """`failed` has each test that ran, and each file that could not be collected."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            try:
                names = set(json.load(file))
            except (ValueError, TypeError):
                names = set()
            names -= {*failed, *(name.partition("::")[0] for name in failed)}
            file.truncate(0)
            json.dump(dict.fromkeys(sorted(names | {name for name in failed if failed[name]}), True), file, indent=2)
