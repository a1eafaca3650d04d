"""Each GPU type's colour and mark, which are the same wherever it is shown."""

import zlib

from crosswarp_jobs.gpu_types import CPU

COLOURS = (
    ("#0b6bcb", "#62aefc"), ("#b5399a", "#f08ad8"), ("#c05a00", "#ffa552"), ("#3c8500", "#8fd14f"),
    ("#00807d", "#4fd1c9"), ("#6b4fd1", "#b3a0ff"), ("#c1272d", "#ff7b76"), ("#7a6a00", "#d9c84a"),
    ("#4d5966", "#b7c1cc"), ("#85502e", "#d1a07f"), ("#2b3f9e", "#8494ff"), ("#a3295c", "#ff9dbf"),
    ("#146b45", "#7fe3b0"), ("#00708f", "#8fdcf5"), ("#7d2a9e", "#d68cf5"), ("#5c6b2a", "#c3d68a"),
)  # fmt: skip
"""On a light page, and on a dark one."""
MARKS = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.5-3.5h7v7h-7z",
    "M0-5l4.8 8.5h-9.6z",
    "M0-5l5 5-5 5-5-5z",
    "M0 5l4.8-8.5h-9.6z",
    "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
    "M5 0l-8.5 4.8v-9.6z",
    "M-5 0l8.5 4.8v-9.6z",
)
_FIXED = ("a770", "bmg", "pvc", "rtx4090", "h100", "h200", "mi300", "a100", CPU)


def slot(gpu_type: str) -> int:
    """The less common types share the remaining colours, by name."""
    if gpu_type in _FIXED:
        return _FIXED.index(gpu_type)
    return len(_FIXED) + zlib.crc32(gpu_type.encode(errors="replace")) % (len(COLOURS) - len(_FIXED))


def colour_class(gpu_type: str) -> str:
    return f"gpu-{slot(gpu_type)}"


def mark(gpu_type: str) -> str:
    return MARKS[slot(gpu_type) % len(MARKS)]


def css() -> str:
    return "".join(f".gpu-{at} {{ --gpu: light-dark({light}, {dark}); }}\n" for at, (light, dark) in enumerate(COLOURS))
