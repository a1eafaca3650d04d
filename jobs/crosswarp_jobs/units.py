"""Durations and sizes, as people type and read them."""

import re

_SECONDS = {"ms": 0.001} | {
    word: seconds
    for seconds, words in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for word in words.split()
}
_NUMBER = r"(\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})"
_PART = re.compile(rf"{_NUMBER}\s*([a-z]+)\s*")
_SIZE = re.compile(rf"{_NUMBER}\s*([kmgt])(?:i?b)?")


def parse_duration(value: object) -> float:
    """Seconds, from `90s`, `1h30m` or a bare number."""
    text = str(value).strip().lower()
    parts = _PART.findall(text)
    if re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif parts and not _PART.sub("", text) and all(unit in _SECONDS for _, unit in parts):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    else:
        raise ValueError(f'"{value}" is not a duration. Write seconds, or a form such as 90s, 10m or 1h30m.')
    if seconds <= 0:
        raise ValueError("a duration must be more than zero.")
    return seconds


def parse_size(value: object) -> int:
    """Bytes, from `512MB` or `2 GiB`. Units are powers of 1024."""
    if isinstance(value, int):
        return value
    if not (match := _SIZE.fullmatch(str(value).strip().lower())) or not float(match[1]):
        raise ValueError(f'"{value}" is not a size. Write a form such as 512MB or 2GB.')
    return int(float(match[1]) * 1024 ** ("kmgt".index(match[2]) + 1))


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.{2 if seconds < 1 else 1}f}".rstrip("0").rstrip(".") + "s"
    hours, rest = divmod(round(seconds), 3600)
    parts = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number)


def format_size(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 1024:
            return f"{size:.{1 if size < 10 and unit != 'B' else 0}f} {unit}"
        size /= 1024
    return f"{size:.1f} GB"
