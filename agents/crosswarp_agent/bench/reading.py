"""What one process of a benchmark left in its folder, as a series for each shape."""

import math
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from crosswarp_agent.bench import formats
from crosswarp_agent.bench.formats import Sample
from crosswarp_jobs.keys.comparing import CsvKeys
from crosswarp_jobs.measurements import Series
from crosswarp_jobs.units import format_size

MOST_SHAPES = 20_000
MOST_VALUES = 101
_MOST_BYTES = 256 * 1024**2
_MOST_PROBLEMS = 20
_LONGEST_ERROR = 1000


def read_results(folder: Path, csv: CsvKeys) -> tuple[list[Series], list[str]]:
    """The series, and a sentence for each thing that could not be read. A bad line costs only itself."""
    shapes: dict[str, list[Sample]] = {}
    problems = []
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".jsonl", ".csv", ".json") and not path.name.endswith(".compiles.jsonl"):
            name = _text(str(path.relative_to(folder)))
            for found in _read(path, name, csv):
                if isinstance(found, str):
                    problems.append(_text(name + found))
                else:
                    shapes.setdefault(found.of.key, []).append(found)
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{len(problems) - _MOST_PROBLEMS:,} more lines could not be read."]
    series = []
    for key, samples in list(shapes.items())[:MOST_SHAPES]:
        try:
            samples[0].of.model_dump_json()
            series.append(_series(samples))
        except ValueError:
            problems.append(f"{key[:200]} is not valid Unicode.")
    if len(shapes) > MOST_SHAPES:
        problems.append(f"There are {len(shapes):,} shapes, and the most is {MOST_SHAPES:,}. Is a value among params?")
    return series, problems


def _read(path: Path, name: str, csv: CsvKeys) -> Iterator[Sample | str]:
    try:
        if not path.is_file():
            yield from () if path.is_dir() else [": not a regular file."]
        elif path.stat().st_size > _MOST_BYTES:
            yield f": larger than {format_size(_MOST_BYTES)}."
        elif not (text := path.read_bytes().decode("utf-8-sig", "replace")).strip():
            return
        elif path.suffix == ".csv":
            yield from formats.perf_report(text, name.removesuffix(".csv"), csv)
        else:
            yield from formats.native(text) if path.suffix == ".jsonl" else formats.document(text)
    except OSError as error:
        yield f": {error.strerror}."


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _series(samples: Sequence[Sample]) -> Series:
    of = next((each.of for each in samples if each.value is not None), samples[0].of)
    given = [each.value * (each.of.scale / of.scale) for each in samples if each.value is not None]
    values, error = [each for each in given if math.isfinite(each)], next((e.error for e in samples if e.error), None)
    flaws = {
        "failed": error is not None,
        "NaN": any(map(math.isnan, given)),
        "infinite": any(map(math.isinf, given)),
        "zero": 0 in values,
        "negative": any(each < 0 for each in values),
    }
    level = statistics.median(values) if values else 0
    if len(values) > MOST_VALUES:
        ordered = sorted(values)
        values = [ordered[at * (len(ordered) - 1) // (MOST_VALUES - 1)] for at in range(MOST_VALUES)]
    return Series(
        **of.naming(),
        values=values,
        level=level if 0 < level < math.inf else None,
        flaws=[name for name, present in flaws.items() if present],
        error=error and _text(error[:_LONGEST_ERROR]),
    )
