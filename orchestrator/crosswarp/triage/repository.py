"""Reading a source without a workspace: the files that a job names, and where a commit stands to its base branch."""

import os
import posixpath
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from crosswarp_agent.workspace.git import git_environment
from crosswarp_jobs.errors import InputError
from crosswarp_jobs.grounds import Lineage, Texts
from crosswarp_jobs.units import format_size

MOST_ANCESTORS = 2000
LARGEST_FILE = 2 * 1024**2
_USUAL_BRANCHES = ("main", "master")

Chooser = Callable[[Sequence[str]], list[str]]
"""Picks among a folder's names."""


def on_disk(folder: Path, path: str, choose: Chooser) -> Texts | None:
    if not (target := folder / os.path.expanduser(path)).exists():
        return None
    try:
        files = {path: target}
        if target.is_dir():
            files = {posixpath.join(path, name): target / name for name in choose(os.listdir(target))}
        texts = {}
        for name, file in files.items():
            with file.open("rb") as opened:
                texts[name] = _decoded(name, opened.read(LARGEST_FILE + 1))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return texts


def _decoded(name: str, data: bytes) -> str:
    if len(data) > LARGEST_FILE:
        raise InputError(f"{name} is larger than {format_size(LARGEST_FILE)}. Name whole functions in it, or split it.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{name} is not UTF-8 text.") from None


class Repository:
    """A clone, a folder inside one, or a mirror."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _output(self, *args: str) -> bytes | None:
        try:
            done = subprocess.run(
                ["git", *args], cwd=self._folder, env=git_environment(os.environ), capture_output=True, check=False
            )
        except (OSError, ValueError):
            return None
        return done.stdout if done.returncode == 0 else None

    def _words(self, *args: str) -> list[str]:
        return (self._output(*args) or b"").decode(errors="replace").split()

    def commit(self, ref: str) -> str | None:
        return next(iter(self._words("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")), None)

    def texts(self, commit: str, path: str, choose: Chooser) -> Texts | None:
        prefix = (self._output("rev-parse", "--show-prefix") or b"").decode(errors="replace").rstrip("\n")
        inside = posixpath.normpath(prefix + path)
        name = f"{commit}:{'' if inside == '.' else inside}"
        if not (sort := self._words("cat-file", "-t", name)):
            return None
        files = {path: name}
        if sort == ["tree"]:
            listing = (self._output("ls-tree", "-z", "--full-tree", "--name-only", name) or b"").decode(
                errors="replace"
            )
            files = {
                posixpath.join(path, each): f"{commit}:{posixpath.normpath(f'{inside}/{each}')}"
                for each in choose(listing.split("\0"))
            }
        return {file: _decoded(file, self._output("cat-file", "blob", blob) or b"") for file, blob in files.items()}

    def branch(self, ref: str) -> str | None:
        """The branch that a ref names, whichever remote it is on."""
        (full,) = self._words("rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", ref) or [""]
        if full.startswith("refs/remotes/"):
            return full.split("/", 3)[-1]
        return full.removeprefix("refs/heads/") if full.startswith("refs/heads/") else None

    def default_branch(self) -> tuple[str | None, list[str]]:
        """A clone's, with its tips here and at the remote. Where it has none, whatever is checked out."""
        for name in filter(None, (self.branch("origin/HEAD"), *_USUAL_BRANCHES)):
            if tips := list(filter(None, map(self.commit, (f"refs/heads/{name}", f"refs/remotes/origin/{name}")))):
                return name, tips
        return self.branch("HEAD"), list(filter(None, [self.commit("HEAD")]))

    def branch_at(self, commit: str) -> str | None:
        """A mirror does not keep the default branch's name."""
        return next((name for name in _USUAL_BRANCHES if self.commit(f"refs/heads/{name}") == commit), None)

    def lineage(self, commit: str, branch: str | None, tips: Sequence[str]) -> Lineage:
        """A commit that is on the branch is not compared with later ones."""
        on_branch = any(self._output("merge-base", "--is-ancestor", commit, tip) is not None for tip in tips)
        starts = [commit] if on_branch or not tips else tips
        return Lineage(
            branch=branch,
            at_tip=commit in tips,
            ancestors=self._words("rev-list", "--date-order", f"--max-count={MOST_ANCESTORS}", *starts, "--"),
            shallow=self._words("rev-parse", "--is-shallow-repository") == ["true"],
        )
