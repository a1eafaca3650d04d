"""Writes a script that repeats one compile with nothing but Triton, to attach to a bug report."""

from __future__ import annotations

import ast
import pprint
from pathlib import Path
from typing import Any

from crosswarp_probe.compiles.targets import TARGETS

_PARTS = ("targets", "replay", "ocloc", "script_body")
_HEADER = '''#!/usr/bin/env python3
"""Repeats one Triton compile, prints the time of each stage, and keeps each stage's IR. See --help.

It needs Triton and no GPU. For Intel it needs Intel's build of Triton, and ocloc.
"""

from __future__ import annotations'''


def standalone_script(recipe: dict[str, Any], target: str) -> str:
    if target not in TARGETS:
        raise ValueError(f'Kernels cannot be built for "{target}" with no card. The targets are: {", ".join(TARGETS)}.')
    imports: set[str] = set()
    bodies = []
    for part in _PARTS:
        text = Path(__file__).with_name(f"{part}.py").read_text(encoding="utf-8")
        statements = [node for node in ast.parse(text).body if isinstance(node, (ast.Import, ast.ImportFrom))]
        imports.update(line for statement in statements for line in _outside_imports(statement))
        bodies.append("\n".join(text.splitlines()[statements[-1].end_lineno :]).strip())
    data = pprint.pformat({name: value for name, value in recipe.items() if name != "program"}, sort_dicts=False)
    sections = [
        _HEADER + "\n\n" + "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line))),
        f"PROGRAM = {_literal(recipe['program'])}",
        f"RECIPE = {data}",
        *bodies,
        f'if __name__ == "__main__":\n    main({{**RECIPE, "program": PROGRAM}}, {target!r})',
    ]
    return "\n\n\n".join(sections) + "\n"


def _outside_imports(statement: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(statement, ast.Import):
        return [ast.unparse(statement)]
    if (statement.module or "").startswith(("__future__", "crosswarp_probe")):
        return []
    return [f"from {statement.module} import {alias.name}" for alias in statement.names]


def _literal(text: str) -> str:
    """Any text as a string literal that keeps its lines."""
    escaped = "".join(c if c == "\n" or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    return "'''\\\n" + escaped.replace("'''", r"\'\'\'") + ("\\\n" if not text.endswith("\n") else "") + "'''"
