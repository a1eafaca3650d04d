"""Runs as users see them, read from the database. The API serves these, and so does a client with no head."""

import datetime
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator

from crosswarp.store.compiles import Compiles
from crosswarp.store.database import transaction
from crosswarp_jobs.errors import NotFoundError, suggestion
from crosswarp_jobs.lanes import LaneSpec
from crosswarp_jobs.results import (
    BAD,
    Attempt,
    CardResult,
    Failure,
    FailureNotice,
    LaneProblem,
    LaneResult,
    LogEntry,
    Outcome,
    RunResult,
    RunSummary,
    TestResult,
    with_output,
)


class Records:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.compiles = Compiles(db)

    def _rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self._db.execute(sql, values).fetchall()

    def number(self, run: str) -> int:
        if run == "last":
            found = self._rows("SELECT id FROM runs ORDER BY id DESC LIMIT 1")
        else:
            found = self._rows("SELECT id FROM runs WHERE id = ?", run.lstrip("#"))
        if not found:
            raise NotFoundError(f'There is no run "{run}". `crosswarp runs` lists them.')
        return int(found[0]["id"])

    def runs(self, limit: int) -> list[RunSummary]:
        return [
            self.summary(str(row["id"])) for row in self._rows("SELECT id FROM runs ORDER BY id DESC LIMIT ?", limit)
        ]

    def summary(self, run: str) -> RunSummary:
        with transaction(self._db, write=False):
            (row,) = self._rows("SELECT * FROM runs WHERE id = ?", self.number(run))
            return RunSummary(
                run=str(row["id"]),
                job_name=row["job_name"],
                user=row["user"],
                verdict=row["verdict"],
                narrowed=row["narrowed"],
                created_at=datetime.datetime.fromtimestamp(row["created_at"], datetime.UTC).isoformat("T", "seconds"),
                seconds=_elapsed(row["created_at"], row["finished_at"]),
                lanes=[self._lane(lane, spec) for lane, spec in self.lanes(run)],
            )

    def result(self, run: str) -> RunResult:
        with transaction(self._db, write=False):
            lanes = self.lanes(run)
            return RunResult(
                **dict(self.summary(run)),
                tests=[test for lane, spec in lanes for test in self._tests(lane["id"], spec)],
                reference=lanes[0][1].reference,
                compiles=[each for lane, spec in lanes for each in self.compiles.of_lane(lane["id"], spec)],
            )

    def lanes(self, run: str) -> list[tuple[sqlite3.Row, LaneSpec]]:
        rows = self._rows("SELECT * FROM lanes WHERE run = ? ORDER BY id", self.number(run))
        return [(row, LaneSpec.model_validate_json(row["spec"])) for row in rows]

    def counts(self, lane: int) -> dict[Outcome, int]:
        return {row["outcome"]: row["count"] for row in self._rows("SELECT * FROM counts WHERE lane = ?", lane)}

    def notes(self, lane: int) -> list[str]:
        return [note for (note,) in self._rows("SELECT message FROM notes WHERE lane = ? ORDER BY rowid", lane)]

    def problems(self, lane: int) -> list[sqlite3.Row]:
        return self._rows("SELECT * FROM problems WHERE lane = ? ORDER BY rowid", lane)

    def _lane(self, row: sqlite3.Row, spec: LaneSpec) -> LaneResult:
        # Until the lane ends, a failure may yet come that explains an exit status.
        problems = [
            LaneProblem(**each) for each in self.problems(row["id"]) if row["verdict"] or not each["unless_failed"]
        ]
        source = spec.preparation.source
        return LaneResult(
            id=spec.id,
            **spec.model_dump(include={"suite", "gpu_type", "variant", "kind", "allow_failure"}),
            **source.model_dump(include={"commit", "dirty", "snapshot"}),
            verdict=row["verdict"],
            state=row["state"],
            error="\n".join(problem.message for problem in problems) or None,
            junitxml=spec.junitxml or row["junitxml"],
            seconds=_elapsed(row["started_at"], row["finished_at"]),
            total=row["total"] or 0,
            counts=self.counts(row["id"]),
            cards=self.cards_of(row["id"]),
            problems=problems,
            compiler_startup_seconds=row["compiler_startup"],
            notes=self.notes(row["id"]),
        )

    def cards_of(self, lane: int) -> list[CardResult]:
        sql = "SELECT * FROM leases WHERE lane = ? AND card IS NOT NULL ORDER BY device IS NOT NULL, length(versions)"
        fullest = {row["card"]: row for row in self._rows(sql, lane)}
        return [
            CardResult(
                id=card,
                host=row["host"],
                declared=row["declared"],
                model=row["model"],
                versions=json.loads(row["versions"]),
                device=row["device"] and json.loads(row["device"]),
            )
            for card, row in sorted(fullest.items())
        ]

    def _tests(self, lane: int, spec: LaneSpec) -> Iterator[TestResult]:
        attempts: dict[int, list[Attempt]] = defaultdict(list)
        for row in self._db.execute(
            "SELECT position, card, worker, declared, coalesce(outcome, 'not_run') AS outcome, seconds FROM attempts"
            " JOIN leases ON leases.id = lease WHERE attempts.lane = ? ORDER BY attempts.id",
            (lane,),
        ):
            attempts[row["position"]].append(Attempt(**row))
        for row in self._db.execute(
            "SELECT tests.position, name, outcome, seconds, signal, report, kind, signature, message,"
            " compile_seconds, autotune_seconds,"
            " iif(kind IS NULL, '', output) AS output FROM tests LEFT JOIN attempts ON attempts.id = decided_by"
            " LEFT JOIN failures ON attempt = decided_by WHERE tests.lane = ? ORDER BY tests.position",
            (lane,),
        ):
            tried = attempts[row["position"]]
            failure = Failure(**row, log=with_output(row["report"], row["output"])) if row["kind"] else None
            yield TestResult(
                id=row["name"],
                lane=spec.id,
                gpu_type=spec.gpu_type,
                seconds=row["seconds"] or 0,
                compile_seconds=row["compile_seconds"] or 0,
                autotune_seconds=row["autotune_seconds"] or 0,
                outcome=row["outcome"] or "not_run",
                declared=any(attempt.declared for attempt in tried),
                reason=None if failure else row["report"] or None,
                failure=failure,
                attempts=tried,
            )

    def failures_after(self, run: str, cursor: int) -> list[FailureNotice]:
        names = {lane["id"]: spec.id for lane, spec in self.lanes(run)}
        rows = self._rows(
            "SELECT failures.id AS cursor, tests.lane, name AS test, outcome, signal, message FROM failures"
            " JOIN attempts ON attempts.id = attempt JOIN tests USING (lane, position)"
            " WHERE run = ? AND failures.id > ? ORDER BY failures.id LIMIT 1000",
            self.number(run),
            cursor,
        )
        return [FailureNotice(**{**row, "lane": names[row["lane"]]}) for row in rows]

    def logs(self, run: str, test: str | None) -> list[LogEntry]:
        """One test's attempts; or each lane's own output, its problems and its failures."""
        entries = []
        name = None if test is None else self._find_test(run, test)
        for lane, spec in self.lanes(run):
            if name is None:
                rows = self._rows("SELECT title, text FROM logs WHERE lane = ? ORDER BY rowid", lane["id"])
                entries += [LogEntry(lane=spec.id, **row) for row in rows]
                entries += [
                    LogEntry(lane=spec.id, title=row["message"], text=row["log"]) for row in self.problems(lane["id"])
                ]
            wanted = "name = ?2" if name is not None else f"?2 IS NULL AND outcome IN {tuple(BAD)}"
            for row in self._rows(
                "SELECT name, outcome, signal, report, output, attempts.id FROM tests"
                f" LEFT JOIN attempts USING (lane, position) WHERE lane = ?1 AND {wanted}"
                " ORDER BY position, attempts.id",
                lane["id"],
                name,
            ):
                outcome = row["outcome"] or ("running" if row["id"] else "not_run")
                title = f"{row['name']} {outcome}" + (f" ({row['signal']})" if row["signal"] else "")
                entries.append(
                    LogEntry(lane=spec.id, title=title, text=with_output(row["report"] or "", row["output"] or ""))
                )
        return entries

    def _find_test(self, run: str, test: str) -> str:
        sql = "SELECT DISTINCT name FROM tests JOIN lanes ON lanes.id = lane WHERE run = ? AND instr(name, ?)"
        names = [str(name) for (name,) in self._rows(sql, self.number(run), test)]
        names = [name for name in names if name == test] or [name for name in names if name.endswith(test)] or names
        if len(names) == 1:
            return names[0]
        if names:
            raise NotFoundError(f'"{test}" matches {len(names)} tests. Name one:\n  ' + "\n  ".join(names[:10]))
        some = [name for (name,) in self._rows(f"{sql} LIMIT 2000", self.number(run), "")]
        raise NotFoundError(f'Run {run} has no test "{test}".{suggestion(test[:300], some)}')

    def request_cancel(self, run: str) -> RunSummary:
        """The head that owns the run acts on this, whichever process that is."""
        self._db.execute("UPDATE runs SET cancel_requested = 1 WHERE id = ? AND verdict IS NULL", (self.number(run),))
        return self.summary(run)


def _elapsed(start: float | None, end: float | None) -> float:
    return 0.0 if start is None else round((end or time.time()) - start, 3)
