"""What one process of a benchmark left in its folder, as a series for each shape."""

import math
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from crosswarp_agent.bench import formats
from crosswarp_agent.bench.formats import Sample
from crosswarp_jobs.keys.comparing import CsvKeys
from crosswarp_jobs.measurements import Named, Series
from crosswarp_jobs.units import format_size

MOST_SHAPES = 20_000
MOST_VALUES = 101
_MOST_BYTES = 256 * 1024**2
_MOST_PROBLEMS = 20
_LONGEST_ERROR, _LONGEST_KEY, _MOST_BRACKETS = 1000, 10_000, 100
_VAST = 1e100


def read_results(folder: Path, csv: CsvKeys) -> tuple[list[Series], list[str]]:
    """The series, and a sentence for each thing that could not be read. A bad line costs only itself."""
    shapes: dict[str, list[Sample]] = {}
    problems = []
    for path in sorted(folder.rglob("*")):
        if path.name.endswith((".jsonl", ".csv", ".json")) and not path.name.endswith(".compiles.jsonl"):
            name = _text(str(path.relative_to(folder)))
            for found in _read(path, name, csv):
                if isinstance(found, str):
                    problems.append(_text(name + found))
                elif (key := found.of.key) in shapes or not (fault := _unfit(found.of, key)):
                    shapes.setdefault(key, []).append(found)
                else:
                    problems.append(f"{name}: {key[:100]} {fault}.")
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{len(problems) - _MOST_PROBLEMS:,} more lines could not be read."]
    _join_failures(shapes)
    if len(shapes) > MOST_SHAPES:
        problems.append(f"There are {len(shapes):,} shapes, and the most is {MOST_SHAPES:,}. Is a value among params?")
    return [_series(samples) for samples in list(shapes.values())[:MOST_SHAPES]], problems


def _unfit(of: Named, key: str) -> str | None:
    """Whatever is sent has to be readable by the head."""
    if len(key) > _LONGEST_KEY or key.count("[") + key.count("{") > _MOST_BRACKETS:
        return "is too long or too deeply nested for a name and its params"
    try:
        of.model_dump_json()
    except ValueError:
        return "is not valid Unicode"
    return None


def _join_failures(shapes: dict[str, list[Sample]]) -> None:
    """A line for a failure often has no unit, and is still about the shape that other lines measured."""
    for samples in [each for each in shapes.values() if each[0].of.unit]:
        bare = samples[0].of.model_copy(update={"unit": ""}).key
        if all(each.error for each in shapes.get(bare, [])):
            samples += shapes.pop(bare, [])


def _read(path: Path, name: str, csv: CsvKeys) -> Iterator[Sample | str]:
    try:
        if not path.is_file():
            yield from () if path.is_dir() else [": not a regular file."]
        elif path.stat().st_size > _MOST_BYTES:
            yield f": larger than {format_size(_MOST_BYTES)}."
        elif not (text := path.read_bytes().decode("utf-8-sig", "replace")).strip():
            return
        elif name.endswith(".csv"):
            # With an empty plot_name, which asks for no plot, Triton writes ".csv".
            yield from formats.perf_report(text, name.removesuffix(".csv").rstrip("/") or "perf_report", csv)
        else:
            yield from formats.native(text) if name.endswith(".jsonl") else formats.document(text)
    except OSError as error:
        yield f": {error.strerror}."


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _series(samples: Sequence[Sample]) -> Series:
    of = next((each.of for each in samples if each.value is not None), samples[0].of)
    given = [each.value * (each.of.scale / of.scale) for each in samples if each.value is not None]
    values, error = [each for each in given if abs(each) < _VAST], next((e.error for e in samples if e.error), None)
    flaws = {
        "failed": error is not None,
        "NaN": any(map(math.isnan, given)),
        "infinite": any(abs(each) >= _VAST for each in given),
        "zero": any(abs(each) <= 1 / _VAST for each in values),
        "negative": any(each < 0 for each in values),
    }
    level = statistics.median(values) if values else 0
    if len(values) > MOST_VALUES:
        ordered = sorted(values)
        values = [ordered[at * (len(ordered) - 1) // (MOST_VALUES - 1)] for at in range(MOST_VALUES)]
    return Series(
        **of.naming(),
        values=values,
        level=level if level > 1 / _VAST else None,
        flaws=[name for name, present in flaws.items() if present],
        error=error and _text(error[:_LONGEST_ERROR]),
    )
