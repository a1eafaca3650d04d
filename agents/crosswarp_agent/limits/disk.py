"""Whether a disk is too full to take new work."""

import contextlib
import os
import tempfile
from pathlib import Path

from crosswarp_agent.limits.settings import Limits
from crosswarp_jobs.errors import FarmError, InputError
from crosswarp_jobs.units import format_size

_USUAL_RESERVE = 1 << 30
_LEAST_RESERVE = 8 << 20
_LEAST_INODES = 200


def shortage(folder: Path, min_free: int | None) -> str | None:
    """A clause that says what is short, if anything is."""
    try:
        disk = os.statvfs(folder)
    except OSError as error:
        return f"{folder} cannot be read ({error.strerror})"
    free, total = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
    reserve = min(_USUAL_RESERVE, max(_LEAST_RESERVE, total // 20)) if min_free is None else min_free
    # Some file systems count no blocks, or no inodes.
    if total and free < reserve:
        return f"{format_size(free)} is free in {folder}, and new work needs {format_size(reserve)}"
    if disk.f_files and disk.f_favail < _LEAST_INODES:
        return f"only {disk.f_favail} more files fit in {folder}"
    return None


def shortage_in(home: Path) -> str | None:
    """Ray and the workers write in the temporary folder too. A fault in `limits.yaml` is reported elsewhere."""
    min_free = None
    with contextlib.suppress(InputError):
        min_free = Limits.of(home).min_free
    return shortage(home, min_free) or shortage(Path(tempfile.gettempdir()), None)


def require_space(home: Path) -> None:
    if short := shortage_in(home):
        raise refusal(short)


def refusal(short: str) -> FarmError:
    return FarmError(f"The head's disk is nearly full: {short}. Free some space and try again.")
