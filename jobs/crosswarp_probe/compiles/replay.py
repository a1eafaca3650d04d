"""Turns a recipe back into the arguments of Triton's compiler, for any target."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from typing import Any

# These name one machine's files or tools.
_LOCAL_OPTIONS = ("arch", "extern_libs", "generate_native_code", "ir_override", "ptx_version")


def import_file(path: Path, name: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def restore(recipe: dict[str, Any], folder: Path, backend: str) -> tuple[Any, dict[str, Any]]:
    """The source and options. The program is written to `folder`, since Triton reads kernels from files."""
    from triton.compiler import ASTSource

    path = folder / "recorded_kernel.py"
    path.write_text(recipe["program"], encoding="utf-8")
    scope = vars(import_file(path, path.stem))
    kernel = scope[recipe["entry"]]
    signature = {name: eval(recipe["signature"].get(name, "'constexpr'"), scope) for name in kernel.arg_names}
    constants = {tuple(place): eval(value, scope) for place, value in recipe["constants"]}
    attributes = {
        tuple(place): [pair for pair in pairs if backend == recipe["backend"] or pair[0] == "tt.divisibility"]
        for place, pairs in recipe["attributes"]
    }
    options = {name: eval(value, scope) for name, value in recipe["options"].items()}
    return ASTSource(kernel, signature, constants, attributes), options


def unusable_options(options: dict[str, Any], backend: Any, recorded_on: str | None) -> list[str]:
    """Those that this back end lacks, or that meant something only where they were recorded."""
    target = backend.target
    usable = set(vars(backend.parse_options({})))
    if recorded_on:
        usable -= set(_LOCAL_OPTIONS)
    if target.backend != "xpu":
        usable.discard("warp_size")
    if options.get("num_ctas") != 1 and (target.backend != "cuda" or target.arch < 90):
        usable.discard("num_ctas")
    return [name for name in options if name not in usable]
