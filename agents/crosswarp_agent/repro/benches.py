"""One fresh process of a pytest lane or a command lane, with its verdicts held back from the head."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from crosswarp_agent.kinds import command
from crosswarp_agent.kinds.matching import line_up
from crosswarp_agent.kinds.runner import Lookahead, Runner, Start, death_outside_tests, pytest_settings, traces
from crosswarp_agent.lease.context import Context
from crosswarp_agent.lease.link import Link
from crosswarp_agent.processes.output import last_words
from crosswarp_jobs.events import Collected, Event, Finished, Observed, Problem, Started
from crosswarp_jobs.results import with_output


class CannotRunError(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


@dataclass(frozen=True)
class Attempt:
    place: int
    """In the bench's `ids`."""
    worker: str
    finished: Finished


class Bench(abc.ABC):
    chooses = True
    """It can run some tests without the others."""

    def __init__(self, context: Context, ids: Sequence[str], wanted: int | None) -> None:
        """With no `ids`, the first process says what the tests are. Without the `wanted` one, none runs."""
        self.ids = list(ids)
        self.max_failures = 0
        self.start_seconds = 0.0
        self.versions: dict[str, str] = {}
        self._context, self._wanted = context, wanted

    @abc.abstractmethod
    def run(self, order: Sequence[int] | None, env: Mapping[str, str], go_on: Callable[[Attempt], bool]) -> None:
        """Run those tests, or all, until `go_on` says no or the process can run no more."""


class PytestBench(Bench):
    def run(self, order: Sequence[int] | None, env: Mapping[str, str], go_on: Callable[[Attempt], bool]) -> None:
        context = dataclasses.replace(self._context, env={**self._context.env, **env})
        with Runner(context, "pytest_worker", pytest_settings(context)) as runner:
            indexes = self._line_up(runner.collect())
            places = range(len(self.ids)) if order is None else order
            steps = [(place, index) for place in places if (index := indexes[place]) is not None]
            for (place, index), (_, following) in zip(steps, [*steps[1:], (None, None)], strict=False):
                ending = runner.run(index, Lookahead(following), place, announce=False)
                if not isinstance(ending, Finished):
                    context.link.emit(death_outside_tests(ending, "between tests", fatal=False))
                    return
                if not go_on(Attempt(place, runner.name, ending)) or runner.spent:
                    break
            runner.retire(judged=self._wanted is None)

    def _line_up(self, start: Start) -> list[int | None]:
        link = self._context.link
        if start.collected is None:
            assert start.death is not None
            cause = last_words(start.output) or "it printed nothing."
            message = f"The worker {start.death} before any test ran{start.doing}: {cause}"
            log = with_output(traces(start.death), start.output)
            raise CannotRunError(Problem(message=message, log=log, signal=start.death.crash_signal, fatal=True))
        self.versions, self.start_seconds = start.collected["versions"], start.seconds
        link.emit(Observed(versions=self.versions))
        if start.collected.get("collect_only"):
            raise CannotRunError(Problem(message="Nothing ran: pytest was given --collect-only.", fatal=True))
        errors = [
            f"Collection error in {each['id'] or 'the suite'}: {last_words(each['log'])}" for each in start.errors
        ]
        if self._wanted is None:
            self.ids, self.max_failures = self.ids or start.collected["ids"], start.collected.get("max_failures", 0)
            for message, error in zip(errors, start.errors, strict=True):
                link.emit(Problem(message=message, log=error["log"]))
        indexes = line_up(link.mask.restore(self.ids, start.collected["ids"]), start.collected["ids"])
        if self._wanted is not None and indexes[self._wanted] is None:
            skips = [f"{each['id']} was skipped whole: {each['reason']}" for each in start.skips]
            file = self.ids[self._wanted].partition("::")[0]
            why = next((text for text in (*errors, *skips) if file in text), "")
            log = "\n".join(each["log"] for each in start.errors[:3])
            raise CannotRunError(Problem(message=f"The test is not collected here. {why}".strip(), log=log, fatal=True))
        return indexes


class CommandBench(Bench):
    chooses = False

    def run(self, order: Sequence[int] | None, env: Mapping[str, str], go_on: Callable[[Attempt], bool]) -> None:
        held = _HeldLink(self._context.link)
        command.run(dataclasses.replace(self._context, env={**self._context.env, **env}, link=cast(Link, held)))
        self.ids = self.ids or held.ids
        places = [place for place in range(len(self.ids)) if order is None or place in order]
        indexes = line_up(self.ids, held.ids)
        found = [(place, held.finished[index]) for place in places if (index := indexes[place]) in held.finished]
        for problem in held.problems if self._wanted is None or not found else ():
            self._context.link.emit(problem)
        for place, finished in found:
            go_on(Attempt(place, "command", finished))


class _HeldLink:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.ids: list[str] = []
        self.finished: dict[int | None, Finished] = {}
        self.problems: list[Problem] = []

    def plan(self, collected: Collected) -> list[str]:
        self.ids = collected.ids
        return self.ids

    def emit(self, event: Event) -> None:
        if isinstance(event, Finished):
            self.finished[event.position] = event
        elif isinstance(event, Problem):
            self.problems.append(event)
        elif not isinstance(event, Started):
            self._link.emit(event)

    def __getattr__(self, name: str) -> object:
        return getattr(self._link, name)
