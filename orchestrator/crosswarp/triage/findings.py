"""A kind with its signature and headline, and how a rule's hit becomes one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from crosswarp.triage.evidence import Frame
from crosswarp.triage.rules import Hit, Kind
from crosswarp.triage.signatures import placed, wording

_FAILED_PASS = re.compile(r"Pipeline failed while executing \[`(\w+)`")


class Finding(NamedTuple):
    kind: Kind
    signature: str
    headline: str


def from_hit(hit: Hit, frames: Sequence[Frame], output: Sequence[str]) -> Finding:
    what = wording(hit)
    if hit.rule.kind == "compiler_crash":
        failed = _FAILED_PASS.search("\n".join(output))
        if failed and failed[1] not in what:
            what = f"{what} in pass {failed[1]}"
    return Finding(hit.rule.kind, placed(what, frames) if hit.rule.placed else what, hit.line)
