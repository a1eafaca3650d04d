"""Turns a job file's `file.py::name`, signature and constants into the source that Triton compiles."""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from crosswarp_probe.compiles.programs import is_jit
from crosswarp_probe.compiles.replay import import_file


class SpecError(Exception):
    """The job file and the kernel disagree."""


def source_of(spec: str, signature: dict[str, str], constants: dict[str, Any]) -> Any:
    from triton.compiler import ASTSource

    kernel = _find(spec)
    names = kernel.arg_names
    for name in (*signature, *constants):
        if name not in names:
            raise SpecError(f"{spec} has no argument {name}. It takes: {', '.join(names)}.")
    types, values, attributes = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        name = parameter.name
        types[name], _, divisor = signature.get(name, "constexpr").partition(":")
        if divisor:
            attributes[(index,)] = [["tt.divisibility", int(divisor)]]
        if types[name] != "constexpr":
            if parameter.is_constexpr:
                raise SpecError(f"{name} is a tl.constexpr in {spec}. Move it from signature to constants.")
        elif name in constants:
            values[name] = _constant(constants[name])
        elif parameter.has_default:
            values[name] = parameter.default
        else:
            place = "constants" if parameter.is_constexpr else "signature"
            raise SpecError(f"{spec} also takes {name}. Add it to {place}.")
    return ASTSource(kernel, types, values, attributes)


def _constant(value: Any) -> Any:
    import triton.language as tl

    if isinstance(value, str):
        if match := re.fullmatch(r"float\('(-?inf|nan)'\)", value):
            return float(match[1])
        if value.startswith("tl.") and isinstance(getattr(tl, value[3:], None), tl.dtype):
            return getattr(tl, value[3:])
    return value


def _find(spec: str) -> Any:
    from triton.runtime import driver

    file, _, name = spec.rpartition("::")
    if not Path(file).is_file():
        raise SpecError(f"{file} does not exist in {Path.cwd()}.")
    try:
        module = _module(Path(file).resolve())
    except Exception:
        # Told the target, a project may go on to ask torch about the card. Told nothing, it expects none.
        with mock.patch.object(driver.active, "get_current_target", side_effect=RuntimeError("no GPU")):
            module = _module(Path(file).resolve())
    kernel = _unwrapped(getattr(module, name, None))
    if kernel is None:
        kernels = [other for other, value in vars(module).items() if _unwrapped(value)]
        raise SpecError(f"{file} has no @triton.jit function {name}. It has: {', '.join(kernels) or 'none'}.")
    return kernel


def _unwrapped(value: Any) -> Any:
    """The jit function under any autotune and heuristics decorators."""
    from triton.runtime import KernelInterface

    while isinstance(value, KernelInterface) and not is_jit(value):
        value = getattr(value, "fn", None)
    return value if is_jit(value) else None


@functools.cache
def _module(path: Path) -> Any:
    """Import a file as part of its package, if it is in one, so that its own imports work."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    for folder in (Path.cwd(), root):
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    parts = path.relative_to(root).with_suffix("").parts
    if len(parts) > 1:
        return __import__(".".join(parts).removesuffix(".__init__"), fromlist=["__name__"])
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    try:
        return import_file(path, name)
    except BaseException:
        del sys.modules[name]
        raise
