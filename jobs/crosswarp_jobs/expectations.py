"""An expectations file: the failures that are known on one GPU type, each with its kind and a link."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from crosswarp_jobs.errors import InputError, suggestion
from crosswarp_jobs.jobfile.values import Filled
from crosswarp_jobs.results import KINDS
from crosswarp_jobs.skip_lists import split_id

_WILDCARD = re.compile(r"(?<!\\)\*")


class Expectation(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    test: Filled
    """An id, a function for all its parameters, or a function with * among its parameters."""
    kind: str
    link: str | None = None
    note: str | None = None
    suite: str | None = None
    variant: str | None = None
    flaky: bool = False
    """A pass is no surprise."""

    def concerns(self, suite: str | None, variant: str | None) -> bool:
        return self.suite in (None, suite) and self.variant in (None, variant)


def parse(text: str, file: str) -> list[Expectation]:
    try:
        data = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or []
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(data, list):
        raise InputError(f"{file} must be a list, with entries such as `- {{test: ID, kind: mismatch, link: URL}}`.")
    return [_entry(row, f"{file}, entry {number}") for number, row in enumerate(data, 1)]


def _entry(row: object, place: str) -> Expectation:
    try:
        entry = Expectation.model_validate({k: v for k, v in row.items() if v != ""} if isinstance(row, dict) else row)
    except ValidationError as error:
        problem = error.errors()[0]
        what = ": ".join([*map(str, problem["loc"]), problem["msg"].lower()])
        raise InputError(f"{place}: {what}. An entry's keys are: {', '.join(Expectation.model_fields)}.") from None
    if entry.kind not in KINDS:
        hint = suggestion(entry.kind, KINDS) or f" The kinds are: {', '.join(KINDS)}."
        raise InputError(f'{place}: unknown kind "{entry.kind}".{hint}')
    return entry


def escaped(test: str) -> str:
    """What names this test and no other. Triton's pointer types put stars in ids, as in test_load[*fp16]."""
    return test.replace("*", r"\*")


def _pieces(pattern: str) -> list[str]:
    return [piece.replace(r"\*", "*") for piece in _WILDCARD.split(pattern)]


def dump(entries: Sequence[Expectation]) -> str:
    rows = [entry.model_dump(exclude_defaults=True) | {"link": entry.link or ""} for entry in entries]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(rows, Dumper=dumper, sort_keys=False, allow_unicode=True, width=2**30)


class Index:
    def __init__(self, entries: Sequence[Expectation]) -> None:
        self._exact: dict[str, list[Expectation]] = defaultdict(list)
        self._starred: dict[str, list[Expectation]] = defaultdict(list)
        for entry in entries:
            self._exact["*".join(_pieces(entry.test))].append(entry)
            if _WILDCARD.search(parameters := split_id(entry.test)[2]):
                self._starred[entry.test.removesuffix(parameters)].append(entry)

    def naming(self, test: str) -> Iterator[Expectation]:
        """The most exact first."""
        yield from self._exact.get(test, ())
        if parameters := split_id(test)[2]:
            function = test.removesuffix(parameters)
            yield from (each for each in self._starred.get(function, ()) if _fits(_pieces(each.test), test))
            yield from self._exact.get(function, ())


def _fits(pieces: Sequence[str], text: str) -> bool:
    """Linear, since this runs on the head: an atomic group never gives back what it took."""
    middle = "".join(f"(?>.*?{re.escape(piece)})" for piece in pieces[1:-1])
    return re.fullmatch(f"{re.escape(pieces[0])}{middle}.*{re.escape(pieces[-1])}", text, re.DOTALL) is not None
