"""From a submission to lanes whose sources are fixed: one commit per ref, one snapshot per folder."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from crosswarp.head.files import Files
from crosswarp.triage import grounds
from crosswarp_agent.processes.commands import Limit
from crosswarp_agent.workspace.git import Mirror
from crosswarp_agent.workspace.steps import PreparationError, Steps, TransientError
from crosswarp_jobs.errors import FarmError, InputError
from crosswarp_jobs.jobfile.loading import load
from crosswarp_jobs.jobfile.planning import FarmTypes, plan
from crosswarp_jobs.lanes import LaneSpec, Source
from crosswarp_jobs.submission import Submission


@dataclass(frozen=True)
class Admitted:
    name: str
    narrowed: bool
    submission: Submission
    lanes: list[LaneSpec]
    concurrency: str | None = None
    schedule: str | None = None


@dataclass(frozen=True)
class Intake:
    home: Path
    env: Mapping[str, str]
    embedded: bool

    def admit(self, submission: Submission, farm: FarmTypes) -> Admitted:
        loaded = load(submission)
        lanes = plan(loaded, submission, farm)
        resolve = functools.cache(functools.partial(self._resolve, max(lane.timeout.setup for lane in lanes)))
        for lane in lanes:
            lane.priority = lane.priority if submission.priority is None else submission.priority
            source = lane.preparation.source
            if source.git:
                source.commit = resolve(source.git, source.ref)
                source.base_commit = resolve(source.git, submission.base) if submission.base else None
            else:
                self._attach_snapshot(source, submission)
        submission = submission.model_copy(update={"grounds": grounds.complete(submission, lanes, self.home, resolve)})
        _separate_setups(lanes)
        return Admitted(
            loaded.name, loaded.narrowed, submission, lanes, submission.concurrency or loaded.job.concurrency
        )

    def _resolve(self, seconds: float, url: str, ref: str | None) -> str:
        try:
            return Mirror(url, self.home, self.env, Steps(Limit.from_now(seconds, "timeout.setup"))).resolve(ref)
        except PreparationError as error:
            raise (FarmError if isinstance(error, TransientError) else InputError)(str(error)) from None

    def _attach_snapshot(self, source: Source, submission: Submission) -> None:
        found = next(
            (each for each in submission.snapshots if (each.path, each.ref) == (source.path, source.ref)), None
        )
        source.in_place = self.embedded and source.ref is None
        if found is None or not (
            source.in_place or (found.digest and Files(self.home).snapshot(found.digest).exists())
        ):
            raise InputError(f"The source {source.describe()} is a folder, and no snapshot of it was uploaded.")
        source.path, source.snapshot = found.folder, found.digest
        source.commit, source.base_commit, source.dirty = found.commit, found.base_commit, found.dirty


def _separate_setups(lanes: list[LaneSpec]) -> None:
    """Different set-ups in one folder would overwrite each other's build outputs, so each gets a copy."""
    in_place = [lane for lane in lanes if lane.preparation.source.in_place]
    writers = [lane for lane in in_place if lane.preparation.setup or lane.preparation.build]
    setups = {(lane.preparation.source.path, lane.preparation.key()) for lane in writers}
    for lane in in_place:
        source = lane.preparation.source
        if source.snapshot is None:
            lane.notes.append("No snapshot was kept: the folder is too large, or git could not read it.")
        elif (lane.preparation.setup or lane.preparation.build) and sum(path == source.path for path, _ in setups) > 1:
            source.in_place = False
            lane.notes.append("Ran in a copy of the folder, since another lane has a set-up of its own there.")
