"""The forms in which benchmarks write their results. Each reader gives samples, or says what it could not read."""

import csv
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from crosswarp_jobs.keys.comparing import CsvKeys
from crosswarp_jobs.measurements import Named

_EXAMPLE = '{"name": "attn", "params": {"T": 1024}, "value": 1.31, "unit": "ms"}'
_RATE = re.compile(r"flop|[kmgt]ops|/ ?s(ec(ond)?)?\b|[kmgt]i?bps|per sec|throughput|bandwidth|speed-?up", re.I)
_COST = re.compile(r"\b([nuµμm]?s(ecs?)?|[KMG]i?B|bytes)\b|second|time|latency|duration|cycles|memory", re.I)
_NAMED_OBJECT = re.compile(r"UNSERIALIZABLE\[([\w.]+)\]")
_UNIT_IN_LABEL = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]$")
_SHAPE_NAME = re.compile(
    r"(?![vV]\d)[A-Za-z]\d?|[A-Z]{1,2}(_[A-Z]+)+"
    r"|(?i:(n|num|d)_\w+|(\w+_)?(size|len|length|dim|heads?|batch|seqlen|causal|dtype))"
)


@dataclass(frozen=True)
class Sample:
    of: Named
    value: float | None = None
    error: str | None = None


Found = Iterator[Sample | str]
"""A text says what is wrong, after a colon or a line's number."""


def native(text: str) -> Found:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from [_native_line(line)] if line.strip() else ()
        except ValidationError as error:
            problem = error.errors()[0]
            yield f":{number}: {problem['loc'][0]}: {problem['msg']}. A line looks like {_EXAMPLE}"
        except (ValueError, RecursionError) as error:
            yield f":{number}: {getattr(error, 'msg', error)}. A line looks like {_EXAMPLE}"


def _native_line(line: str) -> Sample:
    fields = json.loads(line)
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    of = Named.model_validate({name: value for name, value in fields.items() if value is not None})
    if not of.name.strip():
        raise ValueError("name is empty")
    of.params = {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in of.params.items()}
    if fields.get("higher_is_better") is None:
        of.higher_is_better = bool(_RATE.search(of.unit))
    if fields.get("error") is not None and (fields["error"] or "value" not in fields):
        return Sample(of, error=str(fields["error"]) or "It failed.")
    if "value" not in fields:
        raise ValueError("it has neither value nor error")
    return Sample(of, _number(fields["value"]))


def _number(value: object) -> float:
    """Writers of strict JSON spell NaN as null, or as text."""
    if value is None or value == "":
        return math.nan
    try:
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{json.dumps(value)[:60]} is not a number")


def perf_report(text: str, name: str, hints: CsvKeys) -> Found:
    """Newer Triton puts the unit after each provider's name. Older files say neither it nor where the shape ends."""
    try:
        header, *rows = [row for row in csv.reader(text.splitlines(keepends=True)) if row] or [[]]
    except csv.Error as error:
        yield f": not CSV: {error}."
        return
    if len(header) < 2:
        yield ": not a perf_report table, which has a column for the shape and one for each provider."
        return
    shapes = _shape_columns(header, hints.params)
    for number, row in enumerate(rows, 2):
        if len(row) != len(header):
            yield f":{number}: {len(row)} cells under {len(header)} headings."
            continue
        params = {header[at]: _typed(row[at]) for at in range(shapes) if header[at]}
        for heading, cell in zip(header[shapes:], row[shapes:], strict=True):
            provider, label = _provider(heading)
            label = label or hints.unit
            unit = found[1] if (found := _UNIT_IN_LABEL.search(label)) else label
            rate = hints.higher_is_better
            if rate is None:
                rate = bool(_RATE.search(label if is_unit(label) else f"{name} {provider}"))
            of = Named(name=name, params={**params, "provider": provider}, unit=unit, higher_is_better=rate)
            try:
                yield Sample(of, _number(cell.strip()))
            except ValueError:
                yield Sample(of, error=cell)


def _provider(heading: str) -> tuple[str, str]:
    """From "Triton (TFLOPS)", or from "Triton (fp8) (Time (ms))"."""
    depth = 0
    for at in reversed(range(len(heading))) if heading.endswith(")") else ():
        depth += {")": 1, "(": -1}.get(heading[at], 0)
        if depth == 0:
            return (heading[: at - 1], heading[at + 1 : -1]) if heading[at - 1 : at] == " " else (heading, "")
    return heading, ""


def _shape_columns(header: Sequence[str], named: Sequence[str]) -> int:
    """How many columns come before the providers'. Never judged by the values, which differ between processes."""
    if named and (count := sum(heading in named or not heading for heading in header[:-1])):
        return count
    labels = [(heading, _provider(heading)) for heading in header]
    alike = [provider != heading and label == labels[-1][1][1] for heading, (provider, label) in labels]
    if alike[-1] and (alike[-2] or not labels[-1][1][1] or is_unit(labels[-1][1][1])):
        return max(1, alike.index(True))
    shapes = [not heading or bool(_SHAPE_NAME.fullmatch(heading)) for heading in header[:-1]]
    return max(1, [*shapes, False].index(False, 1))


def is_unit(label: str) -> bool:
    """One that tells whether higher is better."""
    return bool(_RATE.search(label) or _COST.search(label))


def _typed(cell: str) -> str | int | float | bool:
    """pandas writes a shape of 1024 as 1024.000000."""
    try:
        number = float(cell)
    except ValueError:
        return {"True": True, "False": False}.get(cell, cell)
    return cell if not math.isfinite(number) else int(number) if number.is_integer() else number


def document(text: str) -> Found:
    """Any other JSON is the job's own business."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        yield f": not JSON: {error}."
        return
    for key, mark, read in (("benchmarks", "stats", _pytest_benchmark), ("results", "op", _flash_linear_attention)):
        entries = data.get(key) if isinstance(data, dict) else None
        if not (isinstance(entries, list) and any(isinstance(each, dict) and mark in each for each in entries)):
            continue
        for number, entry in enumerate(entries, 1):
            try:
                yield from list(read(entry))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                why = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
                yield f": entry {number} of {key} cannot be read: {why}."


def _pytest_benchmark(entry: dict[str, Any]) -> Iterator[Sample]:
    name, text = str(entry.get("fullname") or entry["name"]), json.dumps(entry.get("params") or {})
    # A dtype is written by its name, but most objects with an address, which is another in each process.
    text = _NAMED_OBJECT.sub(r"\1", text)
    params = {} if "UNSERIALIZABLE" in text else json.loads(text)
    of, stats = Named(name=name, params=params, unit="s"), entry["stats"]
    for value in stats.get("data") or [stats["median"] if "median" in stats else stats["mean"]]:
        yield Sample(of, _number(value))


def _flash_linear_attention(entry: dict[str, Any]) -> Iterator[Sample]:
    params = {name: value for name, value in entry.items() if name not in ("op", "median_ms", "p20_ms", "p80_ms")}
    yield Sample(Named(name=entry["op"], params=params, unit="ms"), _number(entry["median_ms"]))
