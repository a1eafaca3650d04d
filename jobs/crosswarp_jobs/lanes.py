"""One lane, fully decided: all that an agent needs in order to run it."""

import hashlib
import re
import shlex
from typing import Literal

from pydantic import BaseModel

from crosswarp_jobs.compiles import CompileJob
from crosswarp_jobs.jobfile.model import Timeouts
from crosswarp_jobs.keys import LaneKeys


class Source(BaseModel):
    git: str | None = None
    path: str | None = None
    ref: str | None = None
    commit: str | None = None
    base_commit: str | None = None
    snapshot: str | None = None
    dirty: bool = False
    in_place: bool = False

    def describe(self) -> str:
        place = without_credentials(self.git) if self.git else str(self.path)
        return f"{place} at {self.ref}" if self.ref else place


class Preparation(BaseModel):
    """Lanes with equal preparations share a workspace on each agent."""

    source: Source
    gpu_type: str
    variant: str | None = None
    activate: str | None = None
    python: str | None = None
    requirements: list[str] = []
    setup: str | None = None
    env: dict[str, str | None] = {}

    @property
    def installs(self) -> bool:
        return bool(self.requirements or self.setup)

    @property
    def takes_time(self) -> bool:
        return self.installs or not self.source.in_place

    def key(self) -> str:
        text = self.model_dump_json(exclude={"source": {"ref"}})
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class LaneSpec(LaneKeys):
    suite: str | None
    variant: str | None
    gpu_type: str
    kind: Literal["pytest", "command", "compile", "extract"]
    preparation: Preparation
    requires: dict[str, str] = {}
    env: dict[str, str | None] = {}
    cwd: str = "."
    args: list[str] = []
    as_module: bool = False
    junitxml: str | None = None
    command: str = ""
    junit: list[str] = []
    compile: CompileJob | None = None
    only_compile: int | None = None
    cache: Literal["warm", "cold"] = "warm"
    record_compiles: bool = True
    reference: str | None = None
    workers: int | Literal["auto"] | None = None
    recycle_after: int
    timeout: Timeouts
    artifacts: list[str] = []
    allow_empty: bool = False
    allow_failure: bool = False
    notes: list[str] = []

    @property
    def id(self) -> str:
        return "/".join(part for part in (self.suite, self.gpu_type, self.variant) if part)

    @property
    def needs_card(self) -> bool:
        """Otherwise it takes CPU cores, and its GPU type is only the target."""
        return self.compile is None

    @property
    def divisible(self) -> bool:
        return self.kind in ("pytest", "compile")

    def describe(self) -> str:
        if self.compile:
            return (
                f"replay of run {self.compile.replay}"
                if self.compile.replay
                else f"{len(self.compile.builds())} compiles"
            )
        return self.command.strip() if self.kind == "command" else shlex.join(["pytest", *self.args])

    def files_read_back(self) -> str | None:
        """The folder in which this lane leaves files that count as its own, if it does."""
        if not (self.junit or self.artifacts):
            return None
        return self.preparation.source.path if self.preparation.source.in_place else self.preparation.key()


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "***@", text)
