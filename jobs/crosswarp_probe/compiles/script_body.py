"""The main part of a stand-alone script: repeats one compile, and keeps each stage's output."""

from __future__ import annotations

import argparse
import contextlib
import faulthandler
import functools
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from crosswarp_probe.compiles.ocloc import NoOclocError, find_ocloc, ocloc_command, run_ocloc
from crosswarp_probe.compiles.replay import restore, unusable_options
from crosswarp_probe.compiles.targets import BACKEND_NAMES, TARGETS, cold, without_card


@contextlib.contextmanager
def stopwatch(stage: str) -> Iterator[None]:
    print(f"{stage:<8}", end="", flush=True)
    started = time.monotonic()
    try:
        yield
    finally:
        print(f"{time.monotonic() - started:9.3f} s", flush=True)


def keep(output: Any, path: Path) -> None:
    path.write_bytes(output if isinstance(output, bytes) else str(output).encode())


def watch_stages(backend: Any, folder: Path) -> None:
    from triton.compiler import ASTSource

    add_stages, make_ir = type(backend).add_stages, ASTSource.make_ir

    def run(form: str, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with stopwatch(form):
            output = step(*args, **kwargs)
        keep(output, folder / f"kernel.{form}")
        return output

    def add_watched_stages(self: Any, stages: dict[str, Any], *rest: Any) -> None:
        add_stages(self, stages, *rest)
        stages.update({form: functools.partial(run, form, step) for form, step in stages.items()})

    type(backend).add_stages = add_watched_stages
    ASTSource.make_ir = lambda *args, **kwargs: run("source", make_ir, *args, **kwargs)


def main(recipe: dict[str, Any], gpu_type: str) -> None:
    parser = argparse.ArgumentParser(description="Repeat one Triton compile. No GPU is needed.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("ir"), help="where the IR goes (default: ir)")
    parser.add_argument("--gpu", choices=TARGETS, default=gpu_type, help=f"the target (default: {gpu_type})")
    arguments = parser.parse_args()
    folder, target = arguments.folder, TARGETS[arguments.gpu]
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("kernel.zebin*"):
        stale.unlink()
    faulthandler.enable()
    with cold(recipe["env"]):
        import triton

        if BACKEND_NAMES[target.backend] not in triton.backends.backends:
            raise SystemExit(f"Triton {triton.__version__} here has no {BACKEND_NAMES[target.backend]} back end.")
        print(f"{recipe['compile']['kernel']} for {arguments.gpu}, Triton {triton.__version__}; IR in {folder}")
        source, options = restore(recipe, folder, target.backend)
        with without_card(target) as backend:
            for name in unusable_options(options, backend, recipe["backend"]):
                print(f"Dropped {name}={options.pop(name)}, which does not apply here.")
            watch_stages(backend, folder)
            kernel = triton.compile(source, target=backend.target, options=options)
        if target.ocloc_device:
            try:
                ocloc, version = find_ocloc(target.ocloc_device)
            except NoOclocError as error:
                raise SystemExit(str(error)) from None
            command = ocloc_command(ocloc, target.ocloc_device, folder / "kernel.spv", kernel.metadata.build_flags)
            print(f"ocloc {version}: {shlex.join(command)}")
            with stopwatch("zebin"):
                _, output = run_ocloc(command, folder)
            print(output, end="")
