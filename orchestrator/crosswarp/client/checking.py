"""Planning a job without running it."""

from pathlib import Path

from crosswarp.head.roster import Roster
from crosswarp_agent.cluster.guard import host_environment
from crosswarp_agent.configuration import describe_agent
from crosswarp_jobs.errors import InputError
from crosswarp_jobs.gpu_types import CPU
from crosswarp_jobs.jobfile.loading import load
from crosswarp_jobs.jobfile.planning import FarmTypes, plan
from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.submission import Submission


def check_job(submission: Submission, farm: FarmTypes | None, home: Path) -> tuple[list[LaneSpec], list[str]]:
    """The lanes, and warnings. With no head to ask, any type in the table may be on the farm."""
    if farm is None:
        roster = Roster(None)
        roster.register(describe_agent(home, host_environment())[0])
        farm = roster.types().model_copy(update={"only_a_guess": True})
    lanes = plan(load(submission), submission, farm)
    for path in {lane.preparation.source.path for lane in lanes}:
        if path and not Path(path).expanduser().is_dir():
            raise InputError(f"source: {path} is not a folder.")
    types = dict.fromkeys(lane.gpu_type for lane in lanes if lane.needs_card)
    if farm.only_a_guess:
        known = {CPU, *farm.had, *(row.name for row in farm.table)}
        return lanes, [
            f'"{name}" is not in the table of GPU types. It runs only where an agent has it.'
            for name in types
            if name not in known
        ]
    return lanes, [
        f"this farm has never had a card of type {name}. {farm.describe()}" for name in types if name not in farm.had
    ]
