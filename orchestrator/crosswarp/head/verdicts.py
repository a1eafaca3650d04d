"""What a failure is, and what a finished lane comes to."""

import dataclasses
from typing import TYPE_CHECKING

from crosswarp.triage import Diagnosis, classify
from crosswarp_jobs.events import Finished, Problem
from crosswarp_jobs.results import BAD, Verdict, ran_nothing, with_output

if TYPE_CHECKING:
    from crosswarp.head.ledger import Lane, Ledger


def judge(ledger: "Ledger", lane: "Lane") -> Verdict:
    counts, dispatch = ledger.records.counts(lane.id), lane.dispatch
    tests_failed = bool(BAD & counts.keys())
    if tests_failed or any(not each["unless_failed"] for each in ledger.records.problems(lane.id)):
        ledger.journal.drop_explained_problems(lane.id)
    if lane.run.cancelled:
        return "cancelled"
    if dispatch.stopped_because and tests_failed and dispatch.undecided:
        ledger.journal.add_note(lane.id, dispatch.stopped_because)
    elif dispatch.stopped_because and not tests_failed:
        ledger.journal.add_problem(lane.id, Problem(message=dispatch.stopped_because))
    elif not dispatch.closed and not ledger.records.problems(lane.id) and (empty := ran_nothing(counts)):
        if lane.spec.allow_empty:
            ledger.journal.add_note(lane.id, empty)
        else:
            ledger.journal.add_problem(lane.id, Problem(message=_explain_empty(ledger, lane, empty)))
    problems = ledger.records.problems(lane.id)
    if tests_failed or any(not problem["farm"] for problem in problems):
        return "failed"
    return "incomplete" if problems or dispatch.undecided or dispatch.ids is None else "passed"


def _explain_empty(ledger: "Ledger", lane: "Lane", empty: str) -> str:
    reason = ledger.state.commonest_skip(lane.id)
    return f"{empty}{f' The usual reason: {reason[:200]!r}.' if reason else ''} Set allow_empty if that is expected."


def diagnose(event: Finished, ledger: "Ledger | None" = None, lane: "Lane | None" = None) -> Diagnosis:
    crashed, log = event.outcome == "crashed", with_output(event.report, event.output)
    found = classify(log, event.signal if crashed else None, timed_out=event.outcome == "timeout")
    if not event.in_compiler:
        return found
    # The agent saw the compiler at work, which no log can say as surely.
    kind = "compiler_crash" if crashed and found.kind in ("segfault", "abort", "error") else found.kind
    return dataclasses.replace(found, kind=kind, headline=event.report.partition("\n")[0])
