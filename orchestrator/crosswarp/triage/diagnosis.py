"""Choose between a time-out, a death and an exception, and explain whichever ended the test."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosswarp.triage import deaths, exceptions, own_rules
from crosswarp.triage.endings import signal_name
from crosswarp.triage.reading import read
from crosswarp.triage.rules import Kind, Rule

LONGEST_HEADLINE = 300


@dataclass(frozen=True)
class Diagnosis:
    kind: Kind
    signature: str
    """The same for one fault across hosts, paths, addresses and parameters."""
    signal: str | None
    headline: str
    """The line of the log to read first."""


def classify(log: str, signal: str | None = None, *, timed_out: bool = False, rules: Sequence[Rule] = ()) -> Diagnosis:
    """A project's own `rules` come before all others."""
    evidence = read(log)
    timed_out = timed_out or evidence.timed_out
    # After a time-out, a signal in the log is the one that stopped the process.
    signal = signal_name(signal) if signal else None if timed_out else evidence.signal
    if own := own_rules.explain(evidence, rules):
        finding = own
    elif timed_out:
        finding = deaths.explain_hang(evidence)
    elif signal:
        finding = deaths.explain_signal(evidence, signal)
    elif evidence.chain and not evidence.failed_earlier:
        finding = exceptions.explain(evidence)
    else:
        finding = deaths.explain_exit(evidence)
    headline = finding.headline.strip() or finding.signature
    if len(headline) > LONGEST_HEADLINE:
        headline = f"{headline[: LONGEST_HEADLINE // 2 - 2]} … {headline[-LONGEST_HEADLINE // 2 + 1 :]}"
    return Diagnosis(finding.kind, finding.signature, signal, headline)
