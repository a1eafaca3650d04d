"""`crosswarp bisect --slower-than`: each candidate is measured beside the good end, on one card."""

import contextlib
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from crosswarp.client import snapshot
from crosswarp.client.bisecting import Quiet, write_result
from crosswarp.client.following import follow
from crosswarp.client.session import Outside, Session, Where, opened
from crosswarp.client.submitting import attach_files
from crosswarp.reports import terminal
from crosswarp.reports.benchmarks.wording import amount, interval, times
from crosswarp.reports.digest import one_line, plural
from crosswarp.reports.progress import Progress
from crosswarp.repro import candidates
from crosswarp.repro.bisection import Bisection
from crosswarp.repro.culprits import Bisected, Step, conclude, label, lines
from crosswarp_jobs.errors import CrosswarpError, FarmError, InputError, suggestion
from crosswarp_jobs.gpu_types import canonical
from crosswarp_jobs.jobfile.loading import load
from crosswarp_jobs.jobfile.planning import plan
from crosswarp_jobs.measurements import Comparison, Named
from crosswarp_jobs.repeat_requests import Candidates, Original, Span
from crosswarp_jobs.repeats import Finding
from crosswarp_jobs.results import RunResult, RunSummary
from crosswarp_jobs.secrets import secrets_of
from crosswarp_jobs.slowdowns import Answer, Limit, SideBySide
from crosswarp_jobs.submission import Submission


@dataclass(frozen=True)
class Slowdown:
    limit: str
    name: str | None
    job: Outside | None
    """None for a run's."""
    lane: str | None
    gpus: list[str]
    good: str | None
    bad: str | None
    versions: list[str]
    parallel: int | None


def bisect_slowdown(where: Where, run: str | None, asked: Slowdown, out: Path | None, stream: TextIO) -> Bisected:
    limit, console = Limit.parse(asked.limit), terminal.console()
    console.file = stream
    if out:
        write_result(out, None)
    with opened(where, run) as session:
        for remark in session.remarks:
            console.print(one_line(remark, 600))
        result = _Search(session, asked, limit, Quiet(console)).run()
    for line in lines(result):
        console.print(one_line(line, 600), style="bold")
    if out:
        write_result(out, result)
    return result


def named(name: str | None, among: Sequence[Comparison]) -> list[Comparison]:
    """By the whole label, by the name without its shape, or by any part."""
    if name is None:
        return list(among)
    exact = [each for each in among if name in (each.label, each.name)]
    return exact or [each for each in among if name in each.label]


class _Search:
    def __init__(self, session: Session, asked: Slowdown, limit: Limit, progress: Progress) -> None:
        self._session, self._asked, self._limit, self._progress = session, asked, limit, progress
        self._steps: list[Step] = []
        self._unfinished: set[str] = set()
        self._submission: Submission | None = None
        self._test: str | None = None
        self._change = functools.cache(lambda name: session.change(self._source, name, version=bool(asked.versions)))

    def run(self) -> Bisected:
        try:
            return self._run()
        finally:
            for run in self._unfinished:
                with contextlib.suppress(CrosswarpError):
                    self._session.request_cancel(run)

    def _run(self) -> Bisected:
        original = self._of_job(self._asked.job) if self._asked.job else self._of_run()
        self._source, self._lane, cards = original.source, original.lane, self._session.cards()
        present = sum(card.gpu_type == original.gpu_type and card.state in ("idle", "busy") for card in cards)
        found, width = self._candidates(original), self._asked.parallel or max(present, 1)
        search, noun = Bisection(found, 1), "version" if self._asked.versions else "commit"
        self._progress.say(
            f"{plural(len(found.later), noun)} after the good end, on {original.gpu_type}, {width} at a time."
        )
        first = self._await(self._start(search.good, search.bad))
        watched = self._worst(first)
        if self._record(search, search.bad, first, watched) != "bad" or watched is None:
            step = self._steps[-1]
            why = (
                f"cannot be measured beside the good end. {step.why}"
                if step.why
                else f"is not slower than {self._limit.text}."
            )
            return Bisected(error=f"The bad end, {label(search.bad)}, {why}", steps=self._steps)
        if not self._limit.ratio and watched.before and self._limit.exceeded_by(watched, watched.before):
            error = f"The good end, {label(search.good)}, is not good: it has {amount(watched.before, watched.unit)}."
            return Bisected(error=f"{error} Go further back.", steps=self._steps)
        search.record(search.good, 0, 1)
        while attempts := search.next(width):
            for name, run in {name: self._try(search.good, name) for name in attempts}.items():
                self._record(search, name, run if isinstance(run, str) else self._await(run), watched)
        return conclude(found, search, Finding(test=watched.label, reproduced=1, attempts=1), self._steps)

    def _of_job(self, job: Outside) -> Original:
        self._submission = submission = job.submission.model_copy(deep=True)
        lanes = plan(load(submission), submission, self._session.gpu_types())
        baselines = {lane.baseline for lane in lanes}
        name = self._one_lane([lane.id for lane in lanes], [lane.id for lane in lanes if lane.id not in baselines])
        lane = next(each for each in lanes if each.id == name)
        self._session.common.secrets = secrets_of(submission, os.environ)
        where = self._session.where
        attach_files(self._session, submission, lanes, embedded=not where.url, without=[where.home])
        return Original(run="", lane=name, gpu_type=lane.gpu_type, test="", source=lane.preparation.source)

    def _of_run(self) -> Original:
        session, name = self._session, self._asked.name
        result, table = session.result(session.run), session.gpu_types().table
        types, baselines = {canonical(each, table) for each in self._asked.gpus}, {p.baseline for p in result.pairings}
        likely = [
            each.id for each in result.lanes if each.id not in baselines and each.gpu_type in (types or [each.gpu_type])
        ]
        things = [(each.lane, each.label) for each in result.measurements] + [(e.lane, e.id) for e in result.tests]
        having = {lane for lane, thing in things if name and name in thing}
        lane = self._one_lane([each.id for each in result.lanes], [each for each in likely if each in having] or likely)
        is_pytest = any(each.id == lane and each.kind == "pytest" for each in result.lanes)
        tests = (
            [each.id for each in result.tests if each.lane == lane and name and name in each.id] if is_pytest else []
        )
        is_kernel = any(each.kernel == (name or "").partition(" ")[0] for each in result.compiles)
        self._test = name if name in tests else tests[0] if len(tests) == 1 and not is_kernel else None
        return Original.model_validate_json(
            session.api.call("GET", f"/runs/{session.run}/source", params={"lane": lane})
        )

    def _one_lane(self, lanes: Sequence[str], likely: Sequence[str]) -> str:
        if (chosen := self._asked.lane) and chosen not in lanes:
            raise InputError(f'--lane: there is no lane "{chosen}".{suggestion(chosen, lanes)}')
        if not chosen and len(likely) != 1:
            raise InputError(f"A bisection runs in one lane. Choose with --lane: {', '.join((likely or lanes)[:10])}.")
        return chosen or likely[0]

    def _candidates(self, original: Original) -> Candidates:
        asked, source = self._asked, original.source
        if asked.versions:
            return candidates.of_versions(asked.versions)
        span = Span(good=str(asked.good), bad=asked.bad or source.commit or source.ref or "HEAD")
        if not source.git:
            return candidates.of_folder(snapshot.folder_of(source), span.good, span.bad)
        place = {"run": original.run, "lane": original.lane} if original.run else {"git": source.git}
        return self._session.commits(span.model_copy(update=place))

    def _try(self, good: str, name: str) -> RunSummary | str:
        """The run, or why the candidate cannot have one."""
        try:
            self._change(name)
        except InputError as error:
            return str(error)
        return self._start(good, name)

    def _start(self, good: str, name: str) -> RunSummary:
        session = self._session
        asked = SideBySide(
            **dict(session.common),
            run=session.run or None,
            lane=self._lane,
            submission=self._submission,
            test=self._test,
            good=self._change(good),
            candidate=self._change(name),
            threshold=self._limit.threshold,
        )
        run = RunSummary.model_validate_json(
            session.api.call("POST", "/side-by-side", json=asked.model_dump(), timeout=None)
        )
        session.interrupts.deferred = True
        self._unfinished.add(run.run)
        return run

    def _await(self, run: RunSummary) -> RunResult:
        session = self._session
        follow(session, run, self._progress, session.interrupts, reconnect=bool(session.where.url))
        self._unfinished.discard(run.run)
        result = session.result(run.run)
        if result.verdict == "cancelled" or session.interrupts.received:
            raise KeyboardInterrupt
        if trouble := next((each.message for lane in result.lanes for each in lane.problems if each.farm), None):
            raise FarmError(f"Run {run.run} could not be completed, so the bisection stops: {trouble}")
        return result

    def _worst(self, result: RunResult) -> Comparison | None:
        """The bad end settles what is watched, so that every candidate answers the same question."""
        name = self._asked.name
        if name and result.comparisons and not named(name, result.comparisons):
            labels = [each.label for each in result.comparisons]
            hint = suggestion(name, labels) or f" There is, for example: {labels[0]}."
            raise InputError(f'Nothing that was measured is called "{name}".{hint}')
        among = named(name, result.comparisons)
        if among and not (among := [each for each in among if self._limit.fits(each)]):
            raise InputError(f"--slower-than {self._limit.text}: nothing was measured in {self._limit.unit}.")
        watched = min(among, key=lambda each: (self._limit.judge(each)[0] != "bad", -(each.ratio or 0)), default=None)
        if watched and len(among) > 1:
            self._progress.say(one_line(f"Watching the worst of {len(among):,}: {watched.label}", 600))
        return watched

    def _record(self, search: Bisection, name: str, result: RunResult | str, watched: Named | None) -> Answer:
        answer: Answer = "skipped"
        why = detail = result if isinstance(result, str) else ""
        if not isinstance(result, str):
            if found := next((each for each in result.comparisons if watched and each.key == watched.key), None):
                answer, why = self._limit.judge(found)
                ratio = f"{times(found.ratio)} the good end ({interval(found.low, found.high)})"
                detail = f"{amount(found.after, found.unit)}, {ratio}"
            elif watched and any(
                t.id == watched.name and t.outcome == "passed" for t in result.tests if t.lane == result.lanes[1].id
            ):
                answer, detail = "good", "too quick to compare"
            else:
                why = next((lane.error for lane in reversed(result.lanes) if lane.error), "It was not measured.")
        search.record(name, answer == "bad", answer == "good")
        run = None if isinstance(result, str) else result.run
        self._steps.append(
            Step(candidate=name, run=run, answer=answer, reproduced=answer == "bad", attempts=1, why=why)
        )
        self._progress.say(one_line(f"{label(name)}  {answer:<7}  run {run or '-'}: {why or detail}", 300))
        return answer
