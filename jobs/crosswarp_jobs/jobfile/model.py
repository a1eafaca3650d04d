"""The keys of a job file and the values that each takes."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from crosswarp_jobs.compiles import CompileJob
from crosswarp_jobs.units import parse_duration, parse_size

KINDS = ("pytest", "command", "compile")
MAX_WORKERS = 256

# The design reserves these. Reading past one would give a result that looks as if it had been honoured.
_RESERVED = ("baseline", "bench", "build", "schedule", "skip_list")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else [] if value is None else value


def _lines(value: object) -> object:
    return value.splitlines() if isinstance(value, str) else _listed(value)


def _gpu_names(value: object) -> object:
    names = [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    if not names:
        raise ValueError("name at least one GPU type, or leave the key out to use all.")
    return names


def _script(value: object) -> object:
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "\n".join(value)
    return value


def _arguments(value: object) -> object:
    if not isinstance(value, str):
        return _listed(value)
    try:
        words = shlex.split(value.replace("\\\n", ""))
    except ValueError as error:
        raise ValueError(f"cannot be split into arguments: {str(error).lower()}.") from None
    return words[1:] if words[:1] == ["pytest"] else words


def _variable(name: str) -> str:
    if not re.fullmatch(r"[^=\s\0]+", name):
        raise ValueError(f'"{name}" cannot name a variable. Write NAME: VALUE.')
    return name


def _name(name: str) -> str:
    if not name.strip() or len(name) > 200 or re.search(r"[\x00-\x1f\x7f]", name):
        raise ValueError("a name is one line of 1 to 200 characters.")
    return name


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty.")
    return text


def _inside(path: str) -> str:
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        raise ValueError(f'"{path}" must be a relative path inside the source.')
    return _filled(path)


def _no_option(text: str) -> str:
    if text.startswith("-") or re.search(r"[\x00-\x1f]", text):
        raise ValueError(f'"{text}" cannot start with a dash or hold a control character.')
    return _filled(text)


def parse_workers(value: object) -> int | Literal["auto"]:
    if value in ("auto", "logical"):
        return "auto"
    if not re.fullmatch(r"[0-9]{1,6}", str(value)) or not 1 <= int(str(value)) <= MAX_WORKERS:
        raise ValueError(
            f'"{value}" is not a number of workers. Write a whole number from 1 to {MAX_WORKERS}, or auto.'
        )
    return int(str(value))


Duration = Annotated[float, BeforeValidator(parse_duration)]
Size = Annotated[int, BeforeValidator(parse_size)]
Name = Annotated[str, AfterValidator(_name)]
Filled = Annotated[str, AfterValidator(_filled)]
Inside = Annotated[str, AfterValidator(_inside)]
GitWord = Annotated[str, AfterValidator(_no_option)]
Workers = Annotated[int | Literal["auto"], BeforeValidator(parse_workers)]
Script = Annotated[str | None, BeforeValidator(_script)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        """`stock:` with nothing after it is an empty section, and `x-` or `.` keys only hold anchors."""
        if data is None:
            return {}
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if not key.startswith(("x-", "."))}
        return data


class SourceKeys(Section):
    git: GitWord | None = None
    ref: GitWord | None = None
    path: Filled | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.git and self.path:
            raise ValueError("has both git and path. Keep one.")
        return self


class Timeouts(Section):
    test: Duration = 600
    compile: Duration = 1800
    collect: Duration | None = None
    setup: Duration = 3600
    queue: Duration = 3600
    run: Duration = 6 * 3600


class Settings(Section):
    """What can be set at any level. Only the keys that a level really has take part in the merge."""

    source: SourceKeys = SourceKeys()
    requires: Annotated[dict[str, str], BeforeValidator(lambda value: {} if value is None else value)] = {}
    activate: Script = None
    python: Filled | None = None
    requirements: Annotated[list[str], BeforeValidator(_lines)] = []
    setup: Script = None
    env: Annotated[
        dict[Annotated[str, AfterValidator(_variable)], str | None],
        BeforeValidator(lambda value: {} if value is None else value),
    ] = {}
    cwd: Inside = "."
    pytest: Annotated[list[str], BeforeValidator(_arguments)] = []
    command: Annotated[Filled, BeforeValidator(_script)] = ""
    compile: CompileJob | None = None
    cache: Literal["warm", "cold"] = "warm"
    record_compiles: bool = True
    junit: Annotated[list[Filled], BeforeValidator(_listed)] = []
    workers: Workers | None = None
    recycle_after: Size = 1024**3
    timeout: Timeouts = Timeouts()
    artifacts: Annotated[list[Inside], BeforeValidator(_listed)] = []
    allow_empty: bool = False
    allow_failure: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(kinds := [kind for kind in (*KINDS, "suites") if kind in self.model_fields_set]) > 1:
            raise ValueError(f"has both {kinds[0]} and {kinds[1]}. Keep one, or put each in a suite of its own.")
        if self.junit and kinds in (["pytest"], ["compile"]):
            raise ValueError(f"junit names a command's files, so it cannot go with {kinds[0]}. Remove it.")
        return self


class Layer(Settings):
    """A suite or a variant."""

    gpus: Annotated[list[Filled], BeforeValidator(_gpu_names)] = []
    overrides: dict[str, Settings] = {}


class Job(Layer):
    name: Name | None = None
    reference: Filled | None = None
    suites: dict[Name, Layer] = {}
    variants: dict[Name, Layer] = {}


def reserved_key(data: object, path: tuple[str, ...] = ()) -> tuple[str, ...] | None:
    """The place of a key that belongs to the format but that this release cannot honour."""
    if not isinstance(data, dict):
        return None
    found = next(((*path, key) for key in data if key in _RESERVED), None)
    for group in ("overrides", "suites", "variants"):
        members = data.get(group)
        for name, member in members.items() if isinstance(members, dict) else ():
            found = found or reserved_key(member, (*path, group, name))
    return found
