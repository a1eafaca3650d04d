"""The ways in which supervisors, shells and Python say that a process died or ran out of time."""

import re
import signal

_DESCRIBED = {
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Aborted": "SIGABRT",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Killed": "SIGKILL",
}
_DESCRIPTION = "|".join(_DESCRIBED)
_SHELL = re.compile(
    rf"(?:.{{0,200}}?: line \d+: +\d+ +|\[\d+\]\+? +(?:\d+ +)?)({_DESCRIPTION})\b"
    rf"|({_DESCRIPTION})(?: +\(core dumped\).*)?$",
    re.IGNORECASE,
)
_SIGNALLED = re.compile(
    r"\b(?:died|killed|terminated|received|[Cc]aught|exited|crashed) (?:(?:on|by|with|from|due to) )?(?:signal:? )?"
    r"(SIG[A-Z0-9]{2,8}\b|(?<=signal )\d{1,2}\b)"
)
_EXITED = re.compile(r"\b(?:exited with (?:status|code)|with exit (?:status|code)|exitcode *:) (-?\d{1,3})\b")
_TIMED_OUT = re.compile(
    r"\++ Timeout \++$|Timeout \(\d+:\d\d:\d\d[.\d]*\)!|The (?:job|action) .{0,200}(?:maximum execution time|timed out)"
)
_HINT = re.compile(r"SIG|signal|exit")


def signal_name(text: str) -> str:
    """SIGSEGV from "SIGSEGV", "segv", "11" or "-11"."""
    name = text.strip().lstrip("-").upper()
    names = {str(known.value): known.name for known in signal.Signals}
    return names.get(name) or (name if name.startswith("SIG") else f"SIG{name}")


def signal_in(line: str) -> str | None:
    _, fatal, reason = line.partition("Fatal Python error: ")
    if fatal:
        return next((name for words, name in _DESCRIBED.items() if reason.startswith(words)), "SIGABRT")
    if shell := _SHELL.match(line):
        return _DESCRIBED.get((shell[1] or shell[2]).capitalize())
    if _HINT.search(line) and (signalled := _SIGNALLED.search(line)):
        return signal_name(signalled[1])
    status = exit_status_in(line)
    if status is not None and (status < 0 or status in (132, 134, 135, 136, 137, 139)):
        return signal_name(str(abs(status) % 128))
    return None


def exit_status_in(line: str) -> int | None:
    exited = _EXITED.search(line) if "exit" in line else None
    return int(exited[1]) if exited else None


def is_workers_exit(line: str) -> bool:
    """An agent would have named a signal, so this status is never a shell's 128 + N, and no output overrules it."""
    return line.startswith("The worker exited with")


def says_timed_out(line: str) -> bool:
    return _TIMED_OUT.match(line) is not None
