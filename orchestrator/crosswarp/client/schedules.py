"""A head's schedules, over HTTP."""

from pathlib import Path
from urllib.parse import quote

from crosswarp.client.remote import Remote
from crosswarp.client.submitting import attach_files
from crosswarp_jobs.jobfile.loading import load
from crosswarp_jobs.jobfile.planning import plan
from crosswarp_jobs.results import RunSummary
from crosswarp_jobs.schedules import NewSchedule, ScheduleStatus


class RemoteSchedules(Remote):
    def schedules(self) -> list[ScheduleStatus]:
        return self._call(list[ScheduleStatus], "GET", "/schedules")

    def add(self, new: NewSchedule, home: Path) -> ScheduleStatus:
        submission = new.submission
        lanes = plan(load(submission), submission, self.gpu_types())
        attach_files(self, submission, lanes, embedded=False, without=[home])
        body = new.model_dump() | {"submission": submission.model_dump() | {"secrets": submission.secrets}}
        return self._call(ScheduleStatus, "POST", "/schedules", json=body, timeout=None)

    def remove(self, name: str) -> ScheduleStatus:
        return self._call(ScheduleStatus, "DELETE", _path(name))

    def trigger(self, name: str) -> RunSummary:
        return self._call(RunSummary, "POST", f"{_path(name)}/trigger", timeout=None)


def _path(name: str) -> str:
    return "/schedules/" + quote(name, safe="", errors="replace").replace(".", "%2E")
