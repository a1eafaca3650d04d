"""What the benchmarks of whole commands share: a running farm, a stopwatch, and outcomes to compare."""

import contextlib
import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from defusedxml import ElementTree

ENV = {name: value for name, value in os.environ.items() if not name.startswith(("CROSSWARP", "PYTHONDONTWRITE"))}
ENV["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{ENV['PATH']}"
CROSSWARP = [sys.executable, "-m", "crosswarp"]
PYTEST = [sys.executable, "-m", "pytest", "-q"]


@dataclass(frozen=True)
class Farm:
    env: Mapping[str, str]
    head_pid: int


@contextlib.contextmanager
def _service(args: list[str], env: Mapping[str, str], ready: str) -> Iterator[tuple[int, re.Match[str]]]:
    with subprocess.Popen(
        [*CROSSWARP, *args], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            found = next(filter(None, (re.search(ready, line) for line in process.stdout)), None)
            yield process.pid, found or sys.exit(f"crosswarp {args[0]} did not start")
        finally:
            process.terminate()


@contextlib.contextmanager
def farm(*declared: str) -> Iterator[Farm]:
    """A head and one agent, on loopback."""
    with tempfile.TemporaryDirectory() as homes:
        env = {**ENV, "CROSSWARP_TOKEN": secrets.token_hex(16)}
        head = ["head", "--listen", "127.0.0.1:0", "--home", f"{homes}/head"]
        with _service(head, env, r"Listening on (\S+)") as (pid, listening):
            env |= {"CROSSWARP_HEAD": listening[1], "CROSSWARP_HOME": f"{homes}/client"}
            with _service(
                ["agent", "--home", f"{homes}/agent", *(f"--declare={each}" for each in declared)], env, "Joined"
            ):
                yield Farm(env, pid)


@contextlib.contextmanager
def suite(files: Mapping[str, str]) -> Iterator[Path]:
    """Results go beside the folder, so that they are no part of the next snapshot."""
    with tempfile.TemporaryDirectory() as parent:
        (folder := Path(parent, "suite")).mkdir()
        for name, text in {"pytest.ini": "[pytest]\n", **files}.items():
            (folder / name).write_text(text)
        yield folder


def seconds(argv: list[str], cwd: Path, env: Mapping[str, str] = ENV) -> float:
    began = time.monotonic()
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(f"{argv} exited with status {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.monotonic() - began


def run_crosswarp(folder: Path, env: Mapping[str, str], *args: str) -> tuple[float, dict]:
    out = folder.parent / "out"
    took = seconds([*CROSSWARP, "run", "--out", str(out), *args], folder, env)
    return took, json.loads((out / "result.json").read_text())


def passing(result: dict) -> set[str]:
    return {test["id"].partition("::")[2] for test in result["tests"] if test["outcome"] == "passed"}


def passing_in_pytest(folder: Path, *args: str) -> set[str]:
    """From a run that is not timed, since writing the file takes time."""
    report = folder.parent / "pytest.xml"
    seconds([*PYTEST, f"--junitxml={report}", *args], folder)
    return {case.get("name") for case in ElementTree.parse(report).iter("testcase") if len(case) == 0}


def medians(rounds: int, **commands: Callable[[], float]) -> dict[str, float]:
    """Taking turns, so that a change in the machine's load falls on all alike."""
    samples = [{name: command() for name, command in commands.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in samples) for name in commands}
