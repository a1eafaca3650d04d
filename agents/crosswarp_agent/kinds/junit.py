"""Reading the JUnit files that a command leaves."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from crosswarp_jobs.results import Outcome
from crosswarp_probe.channel import clip

_XDIST_CRASH = re.compile(r"worker '?gw\d+'? crashed while running")


@dataclass(frozen=True)
class Case:
    id: str
    outcome: Outcome
    seconds: float
    report: str
    output: str


@dataclass
class Report:
    cases: list[Case] = field(default_factory=list)
    unexplained: int = 0
    """Failures that a suite counts or holds, and that none of its cases shows."""


def read(path: Path) -> Report:
    """Raises ValueError for a file that is not JUnit."""
    try:
        root = ElementTree.parse(path).getroot()
    except (SyntaxError, LookupError) as error:
        raise ValueError(str(error)) from None
    if root is None or root.tag not in ("testsuites", "testsuite"):
        raise ValueError("it has no <testsuite> at its top")
    report = Report([_case(element) for element in root.iter("testcase")])
    if all(case.outcome not in ("failed", "error", "crashed") for case in report.cases):
        report.unexplained = max(_own_failures(suite) for suite in (root, *root.iter("testsuite")))
    return report


def _own_failures(suite: Element) -> int:
    counted = _number(suite.get("failures")) + _number(suite.get("errors"))
    return int(counted) or sum(child.tag in ("failure", "error") for child in suite)


def _case(element: Element) -> Case:
    marks = [child for tag in ("failure", "error", "skipped") for child in element.findall(tag)]
    report = "\n\n".join(dict.fromkeys(filter(None, (part for m in marks for part in (m.get("message"), m.text)))))
    said = {element.get(name, "").lower() for name in ("status", "result")}
    outcome: Outcome = "passed"
    if marks and marks[0].tag != "skipped":
        outcome = "crashed" if _XDIST_CRASH.search(report) else "failed" if marks[0].tag == "failure" else "error"
    elif marks:
        outcome = "xfailed" if marks[0].get("type") == "pytest.xfail" else "skipped"
        report = marks[0].get("message") or report
    elif said & {"fail", "failed", "failure", "error", "errored"}:
        outcome = "failed"
    elif said & {"notrun", "disabled", "skipped"}:
        outcome = "skipped"
    elif not element.get("name"):
        outcome, report = (
            "error",
            "A test case has no name. pytest writes one for the test in which it was interrupted.",
        )
    output = "".join(child.text or "" for child in element if child.tag in ("system-out", "system-err"))
    name = "::".join(filter(None, (element.get("classname"), element.get("name")))) or "unnamed"
    return Case(name, outcome, _number(element.get("time")), clip(report), clip(output))


def _number(text: str | None) -> float:
    try:
        number = float((text or "0").replace(",", "" if "." in (text or "") else "."))
    except ValueError:
        return 0
    return number if math.isfinite(number) and number > 0 else 0
