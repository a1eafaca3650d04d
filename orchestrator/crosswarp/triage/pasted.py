"""A log from anywhere: reading it, and telling its failures apart where it holds a whole session's."""

import codecs
import contextlib
import gzip
import re
import signal
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crosswarp.triage.cleaning import clean_lines
from crosswarp.triage.diagnosis import Diagnosis, classify
from crosswarp.triage.endings import signal_name
from crosswarp.triage.reading import title_in
from crosswarp.triage.rules import Rule
from crosswarp_jobs.errors import InputError

_LAST_SECTION = re.compile(r"=+ (?:short test summary info|warnings summary|slowest .*durations|PASSES) =+$")
_SUMMARY = re.compile(r"(?:FAILED|ERROR) (\S+?\.py::(?:[^\s\[]++\[.*?\]|\S+)) - ")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass
class Group:
    diagnosis: Diagnosis
    tests: list[str] = field(default_factory=list)

    def describe(self) -> str:
        found, more = self.diagnosis, f" and {len(self.tests) - 3:,} more" * (len(self.tests) > 3)
        facts = {"kind": found.kind, "signal": found.signal, "signature": found.signature, "line": found.headline}
        facts["tests"] = ", ".join(self.tests[:3]) + more
        return "\n".join(f"{name:<10} {_UNPRINTABLE.sub(' ', text)}" for name, text in facts.items() if text)


def load(name: str) -> str:
    """CI systems hand out logs compressed, and PowerShell writes UTF-16."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}. Name a file, or - for standard input.") from None
    with contextlib.suppress(OSError, EOFError, zlib.error):
        data = gzip.decompress(data)
    return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8", "replace")


def checked_signal(text: str | None) -> str | None:
    if not text:
        return None
    name = signal_name(str(int(text) % 128) if re.fullmatch(r"1[2-9]\d", text) else text)
    if name not in signal.Signals.__members__:
        raise InputError(f'--signal: "{text}" is no signal. Write a name such as SIGSEGV, or its number.')
    return name


def diagnose(log: str, died_on: str | None, rules: Sequence[Rule]) -> list[Group]:
    """The log's own diagnosis, which is its first failure's, and then the other faults that pytest reports in it."""
    whole = classify(log, died_on, rules=rules)
    groups = {(whole.kind, whole.signature): Group(whole)}
    for test, report in _reports(clean_lines(log)):
        found = classify("\n".join(report), rules=rules)
        groups.setdefault((found.kind, found.signature), Group(found)).tests.append(test)
    return list(groups.values())


def _reports(lines: Sequence[str]) -> list[tuple[str, list[str]]]:
    reports: list[tuple[str, list[str]]] = []
    current: list[str] = []
    for line in lines:
        if test := title_in(line):
            reports.append((test, current := []))
        elif _LAST_SECTION.match(line):
            current = []
        current.append(line)
    return reports or [(found[1], [line]) for line in lines if (found := _SUMMARY.match(line))]
