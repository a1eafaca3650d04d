"""`crosswarp bisect`: a run for each candidate, a round at a time, until one is left."""

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from crosswarp.client import snapshot
from crosswarp.client.following import follow
from crosswarp.client.session import Outside, Session, Where, opened
from crosswarp.reports import terminal
from crosswarp.reports.digest import one_line, plural
from crosswarp.reports.progress import Progress
from crosswarp.repro import candidates
from crosswarp.repro.bisection import Bisection
from crosswarp.repro.culprits import Bisected, Step, conclude, label, lines
from crosswarp_jobs.errors import CrosswarpError, FarmError, InputError
from crosswarp_jobs.gpu_types import VENDORS, canonical
from crosswarp_jobs.jobfile.loading import load
from crosswarp_jobs.jobfile.planning import plan
from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.repeat_requests import Candidates, Change, Choice, Repro, Span
from crosswarp_jobs.repeats import Effort, Finding
from crosswarp_jobs.results import RunSummary

_FIRST_LOOK, _LONGER_LOOK = 3, 20
_PATIENCE = 30


@dataclass(frozen=True)
class Question:
    failure: Choice | Outside
    good: str | None
    bad: str | None
    versions: Sequence[str]
    repeat: int | None
    parallel: int | None
    any_failure: bool


def bisect_to_the_end(where: Where, run: str | None, question: Question, out: Path | None, stream: TextIO) -> Bisected:
    console = terminal.console()
    console.file = stream
    if out:
        write_result(out, None)
    with opened(where, run) as session:
        for remark in session.remarks:
            console.print(one_line(remark, 600))
        result = _Bisector(session, question, Quiet(console)).run()
    for line in lines(result):
        console.print(one_line(line, 600), style="bold")
    if out:
        write_result(out, result)
    return result


def write_result(out: Path, result: Bisected | None) -> None:
    """With no result yet: fail now rather than after the search, and leave no earlier one."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / "bisect.json").write_text(result.model_dump_json(indent=1) if result else "", "utf-8")
        if not result:
            (out / "bisect.json").unlink()
    except OSError as error:
        raise InputError(f"--out {out}: cannot write there: {error.strerror}.") from None


class Quiet(Progress):
    """Says only why a run has long been waiting."""

    _last = ""

    def update(self, run: RunSummary) -> None:
        state = run.lanes[0].state
        if state.startswith("waiting") and run.seconds > _PATIENCE and self._last != run.run:
            self._last = run.run
            self.say(f"Run {run.run} is {state}")

    def failures(self, notices: object) -> None:
        pass


class _Bisector:
    def __init__(self, session: Session, question: Question, progress: Progress) -> None:
        self._session, self._question, self._progress, self._say = session, question, progress, progress.say
        self._steps: list[Step] = []
        self._lanes: list[LaneSpec] = []
        self._unfinished: set[str] = set()

    def run(self) -> Bisected:
        try:
            return self._run()
        finally:
            for run in self._unfinished:
                with contextlib.suppress(CrosswarpError):
                    self._session.request_cancel(run)

    def _run(self) -> Bisected:
        found, gpu_type = self._candidates()
        search, noun = Bisection(found, self._question.repeat), "version" if self._question.versions else "commit"
        self._say(f"{plural(len(found.later), noun)} after the good end, on {gpu_type}.")
        run, finding = self._look_at_the_bad_end(search)
        while finding.reproduced and (attempts := search.next(self._width(gpu_type))):
            self._say(f"{plural(len(search.suspects()), 'suspect')} left. Trying {len(attempts)}.")
            runs = {name: self._try(run, finding, name, count) for name, count in attempts.items()}
            for name, started in runs.items():
                self._record(search, name, started)
        return conclude(found, search, finding, self._steps)

    def _width(self, gpu_type: str) -> int:
        present = (card.gpu_type == gpu_type and card.state in ("idle", "busy") for card in self._session.cards())
        return self._question.parallel or max(sum(present), 1)

    def _candidates(self) -> tuple[Candidates, str]:
        question, failure = self._question, self._question.failure
        if isinstance(failure, Choice):
            original = self._session.original(failure)
            self._source, gpu_type, lane = original.source, original.gpu_type, original.lane
            self._question = dataclasses.replace(question, failure=failure.model_copy(update={"lane": lane}))
            span = Span(run=original.run, lane=lane, good="HEAD", bad=original.source.commit or "HEAD")
            gpu_type = self._one_type(failure.gpus) or gpu_type
        else:
            self._lanes = plan(load(failure.submission), failure.submission, self._session.gpu_types())
            if len(self._lanes) > 1:
                names = ", ".join(lane.id for lane in self._lanes[:10])
                advice = "Choose with --gpu and --suite, or bisect a run's test with --lane."
                raise InputError(f"A bisection runs in one lane, and there are these: {names}. {advice}")
            self._source, gpu_type = self._lanes[0].preparation.source, self._lanes[0].gpu_type
            span = Span(git=self._source.git, good="HEAD", bad=self._source.ref or "HEAD")
        if question.versions:
            return candidates.of_versions(question.versions), gpu_type
        span.good, span.bad = str(question.good), question.bad or span.bad
        if self._source.git:
            return self._session.commits(span), gpu_type
        return candidates.of_folder(snapshot.folder_of(self._source), span.good, span.bad), gpu_type

    def _one_type(self, names: Sequence[str]) -> str | None:
        types = {canonical(name, self._session.gpu_types().table) for name in names}
        if len(types) > 1 or types & set(VENDORS):
            raise InputError("--gpu: a bisection runs on one GPU type.")
        return next(iter(types), None)

    def _look_at_the_bad_end(self, search: Bisection) -> tuple[str, Finding]:
        """This run settles the fault and the tests that it needs. Every later one is made from it."""
        repeat = self._question.repeat
        for count in [repeat] if repeat else [_FIRST_LOOK, _LONGER_LOOK]:
            run = self._start_bad_end(search.bad, Effort(repeat=count, minimize=True))
            finding = self._record(search, search.bad, run)
            if finding.reproduced == finding.attempts:
                break
        if finding.reproduced:
            needs = f", after {plural(len(finding.needs), 'other test')}" * bool(finding.needs)
            self._say(one_line(f"Looking for this fault in {finding.test}{needs}: {finding.signatures[0]}", 600))
        return run.run, finding

    def _start_bad_end(self, name: str, effort: Effort) -> RunSummary:
        question, failure = self._question, self._question.failure
        if isinstance(failure, Choice):
            asked = Repro(**dict(failure), effort=effort, change=self._change(name), any_failure=question.any_failure)
            return self._started(self._session.repro(self._session.run, asked))
        if question.versions:
            return self._started(self._session.outside(failure, self._lanes, effort, None, self._change(name)))
        submission = failure.submission.model_copy(update={"ref": name})
        lanes = plan(load(submission), submission, self._session.gpu_types())
        return self._started(self._session.outside(Outside(submission, failure.files), lanes, effort, None, Change()))

    def _try(self, run: str, finding: Finding, name: str, attempts: int) -> RunSummary | str:
        """The run, or why the candidate cannot have one."""
        try:
            change = self._change(name)
        except InputError as error:
            return str(error)
        effort, any_failure = Effort(repeat=attempts, yes_or_no=True), self._question.any_failure
        asked = Repro(test=str(finding.test), effort=effort, change=change, any_failure=any_failure)
        return self._started(self._session.repro(run, asked))

    def _change(self, name: str) -> Change:
        return self._session.change(self._source, name, version=bool(self._question.versions))

    def _started(self, run: RunSummary) -> RunSummary:
        self._unfinished.add(run.run)
        return run

    def _record(self, search: Bisection, name: str, run: RunSummary | str) -> Finding:
        finding, why = (Finding(), run) if isinstance(run, str) else self._await(run)
        passed = finding.attempts - finding.reproduced - finding.other_failures - finding.unreached
        search.record(name, finding.reproduced, passed)
        step = Step(
            candidate=name,
            run=None if isinstance(run, str) else run.run,
            answer="bad" if finding.reproduced else "good" if passed else "skipped",
            reproduced=finding.reproduced,
            attempts=finding.attempts,
            why="" if finding.reproduced or passed else why,
        )
        self._steps.append(step)
        detail = step.why or f"the fault showed in {step.reproduced} of {step.attempts}"
        self._say(one_line(f"{label(name)}  {step.answer:<7}  run {step.run or '-'}: {detail}", 300))
        return finding

    def _await(self, run: RunSummary) -> tuple[Finding, str]:
        session = self._session
        follow(session, run, self._progress, session.interrupts, reconnect=bool(session.where.url))
        self._unfinished.discard(run.run)
        (lane,) = session.summary(run.run).lanes
        if lane.verdict == "cancelled" or session.interrupts.received:
            raise KeyboardInterrupt
        if trouble := next((problem.message for problem in lane.problems if problem.farm), None):
            raise FarmError(f"Run {run.run} could not be completed, so the bisection stops: {trouble}")
        finding = lane.repro or Finding()
        detail = next((trial.detail for trial in finding.trials if trial.detail), "")
        why = f"It failed with another fault: {detail}" if finding.other_failures else detail or lane.error
        return finding, why or "The test did not run."
