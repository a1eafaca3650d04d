"""The lines of an exception's message that state facts, without the source code and values that it quotes."""

import itertools
import re

from crosswarp.triage.evidence import Raised

_KERNEL_POSITION = re.compile(r"\bat \d+:\d+:")
_TYPED = re.compile(r"[A-Za-z_][\w.]*+:(?: |$)")
_RERAISED = re.compile(
    r"(?:[\w.]*(?:InductorError|LoweringException|InternalTorchDynamoError): )++(?=[\w.]++:)"
    r"|[\w.]*BackendCompilerFailed: .* raised:$"
)
_REPR = re.compile(r"""\w++\((["'])(.*)\1\)$""")


def statements(raised: Raised) -> list[str]:
    lines = _unwrapped(raised.lines)
    # A SyntaxError quotes the source first, and names itself last.
    if lines[0].startswith('File "'):
        return [next((line for line in map(str.strip, lines) if _TYPED.match(line)), lines[0])]
    if raised.type == "AssertionError":
        lines = _before_introspection(lines)
    kept: list[str] = []
    last_caret = max((index for index, line in enumerate(lines) if line.strip() == "^"), default=-1)
    in_kernel = in_frame = False
    for index, line in enumerate(lines):
        in_frame = line.lstrip().startswith('File "') or (in_frame and line.startswith(" "))
        if in_kernel:
            in_kernel = line.strip() != "^"
        elif position := _KERNEL_POSITION.search(line):
            kept.append(line[: position.end()])
            in_kernel = index < last_caret
        elif line.strip() and not in_frame:
            kept.append(line.strip())
    return kept or [raised.type]


def _unwrapped(lines: list[str]) -> list[str]:
    """torch.compile quotes the real exception after its own type, or on the next line."""
    while wrapper := _RERAISED.match(lines[0]):
        rest = list(itertools.dropwhile(lambda line: not line, [lines[0][wrapper.end() :], *lines[1:]]))
        if not rest:
            break
        lines = rest
    return lines


def kernel_statement(raised: Raised) -> str:
    """The line of a kernel that Triton points at."""
    above = [line for line, below in itertools.pairwise(raised.lines) if below.strip() == "^"]
    return above[-1].strip() if above else ""


def _before_introspection(lines: list[str]) -> list[str]:
    """pytest shows the values in a failed `assert`, which may hold any text at all."""
    if lines[0].startswith("AssertionError: assert "):
        return ["AssertionError"]
    end = next((index for index, line in enumerate(lines) if line.lstrip().startswith("assert ")), len(lines))
    return lines[:end]


def reason(lines: list[str]) -> tuple[str, str]:
    """The first line that says more than an exception's type or a kernel's position, and what it says."""
    for line in lines:
        text = line
        while typed := _TYPED.match(text):
            if text is not line and not typed[0].rstrip(": ").endswith(("Error", "Exception", "Failure")):
                break
            text = text[typed.end() :].lstrip()
        if quoted := _REPR.match(text):
            text = quoted[2]
        if text and not _KERNEL_POSITION.match(text) and not (line is lines[0] and line.isidentifier()):
            return line, text
    return lines[0], ""
