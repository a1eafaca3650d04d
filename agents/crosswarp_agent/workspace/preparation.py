"""Making a lane's workspace, or finding that an earlier lease has made it."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from crosswarp_agent.host import Host
from crosswarp_agent.http import PatientApi
from crosswarp_agent.processes.commands import bash
from crosswarp_agent.workspace import interpreter, listing, outputs, overlay
from crosswarp_agent.workspace.archive import unpack
from crosswarp_agent.workspace.git import Mirror
from crosswarp_agent.workspace.interpreter import Interpreter, overlaid
from crosswarp_agent.workspace.requirements import Requirements
from crosswarp_agent.workspace.steps import PreparationError, Steps, TransientError, try_lock
from crosswarp_jobs.errors import NotFoundError
from crosswarp_jobs.events import Order

KEPT_WORKSPACES = 30


@dataclass(frozen=True)
class Workspace:
    folder: Path
    python: str
    env: dict[str, str]
    versions: dict[str, str]
    sites: list[str]


class _Stamp(BaseModel):
    """Written last, so a workspace without one is unfinished."""

    run_key: str
    toolchain: str
    files: listing.Listing
    folders: list[str] = []


class Preparer:
    def __init__(self, order: Order, host: Host, steps: Steps) -> None:
        self._wanted = order.lane.preparation
        self._source = self._wanted.source
        self._order, self._run_key = order, order.run_key
        self._host = host
        self._steps = steps
        # No name from the job is in this path: some suites act on words in it.
        self._root = host.home / "work" / (self._wanted.key() + (order.run_key if self._wanted.build else ""))
        self.folder = Path(str(self._source.path)) if self._source.in_place else self._root / "src"

    @contextlib.contextmanager
    def workspace(self, lane_env: Mapping[str, str | None]) -> Iterator[Workspace]:
        with contextlib.ExitStack() as held:
            if self._wanted.needs_a_folder:
                with self._steps.lock(self._root.with_suffix(".lock")):
                    use = held.enter_context(self._root.with_suffix(".use").open("w")).fileno()
                    self._ensure(alone=try_lock(use))
                    fcntl.flock(use, fcntl.LOCK_SH)
            python, env = self._base(lane_env)
            if self._wanted.installs:
                env = overlay.environment(self._root / "env", env)
                python = interpreter.describe(str(self._root / "env/bin/python"), env, self.folder, self._steps)
            else:
                shims = Path(held.enter_context(tempfile.TemporaryDirectory(dir=self._host.scratch)))
                for name in ("python", "python3"):
                    interpreter.write_shim(shims / name, python.executable)
                env = interpreter.first_on_path(env, shims)
            yield Workspace(self.folder, python.executable, env, python.versions, python.sites)

    def _base(self, job_env: Mapping[str, str | None]) -> tuple[Interpreter, dict[str, str]]:
        """The lab's interpreter. `activate` sees the job's variables, and may add to them."""
        source = {"CROSSWARP_COMMIT": self._source.commit, "CROSSWARP_BASE_COMMIT": self._source.base_commit}
        before = overlaid(self._host.env, {**source, "CROSSWARP_GPU_TYPE": self._wanted.gpu_type, **job_env})
        env = interpreter.activated(self._wanted.activate, before, self.folder, self._steps)
        # The job's own word stands, unless `activate` only extended it, as it does with search paths.
        env = overlaid(env, {n: v for n, v in job_env.items() if v is None or v not in env.get(n, "").split(":")})
        first = interpreter.python_on_path(env)
        default = self._host.default_python if first == interpreter.python_on_path(self._host.env) else None
        name = interpreter.locate(self._wanted.python or default or first or "python", env, self.folder)
        python = interpreter.describe(name, env, self.folder, self._steps)
        return python, interpreter.first_on_path(env, python.scripts[0]) if python.isolated else env

    def _ensure(self, *, alone: bool) -> None:
        stamp_file = self._root / "stamp.json"
        stamp = _Stamp.model_validate(json.loads(stamp_file.read_text())) if stamp_file.exists() else None
        if stamp and (stamp.run_key == self._run_key or not alone):
            return
        if stamp is None or not self._restore(stamp):
            stamp_file.unlink(missing_ok=True)
            _remove_old_workspaces(self._root.parent)
            stamp = self._build()
        fresh = stamp_file.with_suffix(".new")
        fresh.write_text(json.dumps(stamp.model_dump() | {"run_key": self._run_key}))
        fresh.replace(stamp_file)

    def _restore(self, stamp: _Stamp) -> bool:
        """Put the workspace back as its set-up left it, if removing what later runs added is enough for that."""
        known = self._source.snapshot or self._source.git
        if not known or listing.marks(self.folder, stamp.files) != stamp.files:
            return False
        if self._wanted.installs:
            python, _ = self._base(self._wanted.env)
            if stamp.toolchain != self._toolchain(python, Requirements(self._wanted.requirements, self.folder)):
                return False
        if not self._source.in_place:
            for name in set(listing.folders(self.folder)) - set(stamp.folders):
                shutil.rmtree(self.folder / name, ignore_errors=True)
            for name in listing.everything(self.folder).keys() - stamp.files.keys():
                (self.folder / name).unlink()
        return True

    def _toolchain(self, python: Interpreter, requirements: Requirements) -> str:
        return requirements.key(python.fingerprint(), self._wanted.activate, sorted(self._wanted.env.items()))

    def _build(self) -> _Stamp:
        shutil.rmtree(self._root, ignore_errors=True)
        self._root.mkdir(parents=True, exist_ok=True)
        if not self._source.in_place:
            self._fetch()
            toolchain = self._install()
            files, folders = listing.everything(self.folder), listing.folders(self.folder)
            return _Stamp(run_key=self._run_key, toolchain=toolchain, files=files, folders=folders)
        name = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
        with self._steps.lock(self._root.with_name(f"folder-{name}.lock")):
            before = listing.everything(self.folder, self._host.home)
            toolchain = self._install()
            made = listing.changed(before, listing.everything(self.folder, self._host.home))
        return _Stamp(run_key=self._run_key, toolchain=toolchain, files=made)

    def _fetch(self) -> None:
        if self._source.git:
            mirror = Mirror(self._source.git, self._host.home, self._host.env, self._steps)
            if self._source.base_commit:
                mirror.resolve(self._source.base_commit)
            mirror.check_out(str(self._source.commit), self._source.ref, self.folder)
            return
        archive = self._root / "source.tar.gz"
        with PatientApi(self._host.head_url, self._host.token) as head:
            try:
                head.download(f"/snapshots/{self._source.snapshot}", archive)
            except NotFoundError:
                raise TransientError("The head no longer keeps the source's snapshot. Run the job again.") from None
        with archive.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self._source.snapshot:
                raise PreparationError("The source snapshot arrived damaged.")
        unpack(archive, self.folder)
        archive.unlink()

    def _install(self) -> str:
        if not self._wanted.installs:
            return ""
        below, env = self._base(self._wanted.env)
        requirements = Requirements(self._wanted.requirements, self.folder)
        toolchain = self._toolchain(below, requirements)
        if self._wanted.requirements and not requirements.use_the_source:
            below = self._shared(requirements, self._host.home / "envs" / toolchain, below, env)
        overlay.create(self._root / "env", below, env, self._steps)
        if requirements.use_the_source:
            requirements.install(self._root / "env", env, self._steps)
        private = overlay.environment(self._root / "env", env)
        if self._wanted.build:
            outputs.obtain(self._wanted.build, self.folder, private, self._order, self._host, self._steps)
        if self._wanted.setup:
            self._steps.run("setup", bash(self._wanted.setup), private, self.folder, logged=True)
        return toolchain

    def _shared(self, requirements: Requirements, folder: Path, below: Interpreter, env: dict[str, str]) -> Interpreter:
        with self._steps.lock(folder.with_suffix(".lock")):
            if not (folder / "complete").exists():
                overlay.create(folder, below, env, self._steps)
                requirements.install(folder, env, self._steps)
                (folder / "complete").touch()
        shared = interpreter.describe(str(folder / "bin/python"), env, self.folder, self._steps)
        return shared.model_copy(update={"scripts": shared.scripts + below.scripts})


def _remove_old_workspaces(work: Path) -> None:
    """A workspace that a waiting lane still needs is made again by its next lease."""
    uses = sorted(work.glob("*.use"), key=lambda path: path.stat().st_mtime, reverse=True)
    for use in [each for each in uses if each.with_suffix("").exists()][KEPT_WORKSPACES:]:
        with use.with_suffix(".lock").open("a") as building, use.open("a") as using:
            if try_lock(building.fileno()) and try_lock(using.fileno()):
                (use.with_suffix("") / "stamp.json").unlink(missing_ok=True)
                shutil.rmtree(use.with_suffix(""), ignore_errors=True)
