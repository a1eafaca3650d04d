"""A head's runs, over HTTP. It answers as `Records` does from a database."""

from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from crosswarp.head.files import inside
from crosswarp_agent.http import HeadApi
from crosswarp_jobs.errors import FarmError
from crosswarp_jobs.farm import CardStatus, Forget, Forgotten
from crosswarp_jobs.jobfile.planning import FarmTypes
from crosswarp_jobs.results import FailureNotice, LogEntry, RunResult, RunSummary
from crosswarp_jobs.submission import Extraction, Submission

T = TypeVar("T")


class Remote:
    def __init__(self, api: HeadApi) -> None:
        self.api = api

    def _call(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        try:
            return TypeAdapter(kind).validate_json(self.api.call(method, path, **options))
        except ValidationError:
            raise FarmError(
                f"{self.api.url} gave an answer that this client cannot read. Is it a Crosswarp head?"
            ) from None

    def gpu_types(self) -> FarmTypes:
        return self._call(FarmTypes, "GET", "/gpu-types")

    def cards(self) -> list[CardStatus]:
        return self._call(list[CardStatus], "GET", "/gpus")

    def forget(self, asked: Forget) -> Forgotten:
        return self._call(Forgotten, "POST", "/gpus/forget", json=asked.model_dump())

    def submit(self, submission: Submission) -> RunSummary:
        # The head may have to clone a repository before it can answer.
        body = submission.model_dump() | {"secrets": submission.secrets}
        return self._call(RunSummary, "POST", "/runs", json=body, timeout=None)

    def extract(self, run: str, number: int, asked: Extraction) -> RunSummary:
        return self._call(RunSummary, "POST", f"{_path(run)}/compiles/{number}/extract", json=asked.model_dump())

    def runs(self, limit: int) -> list[RunSummary]:
        return self._call(list[RunSummary], "GET", "/runs", params={"limit": limit})

    def summary(self, run: str) -> RunSummary:
        return self._call(RunSummary, "GET", _path(run), timeout=30)

    def result(self, run: str) -> RunResult:
        return self._call(RunResult, "GET", f"{_path(run)}/result")

    def failures_after(self, run: str, cursor: int) -> list[FailureNotice]:
        return self._call(list[FailureNotice], "GET", f"{_path(run)}/failures", params={"after": cursor}, timeout=30)

    def logs(self, run: str, test: str | None) -> list[LogEntry]:
        return self._call(list[LogEntry], "GET", f"{_path(run)}/logs", params={} if test is None else {"test": test})

    def request_cancel(self, run: str) -> RunSummary:
        return self._call(RunSummary, "POST", f"{_path(run)}/cancel")

    def copy_artifacts(self, run: str, folder: Path) -> None:
        for name in self._call(list[str], "GET", f"{_path(run)}/artifacts"):
            path = inside(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            self.api.download(f"{_path(run)}/artifact", path, name=name)


def _path(run: str) -> str:
    return "/runs/" + (quote(run, safe="").replace(".", "%2E").replace("%2F", "_") or "_")
