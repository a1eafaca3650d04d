"""What a repeat of a lane needs from the store, and what it adds: versions, the order of tests, and its finding."""

import json
import sqlite3

from crosswarp_jobs.repeats import Finding, Installed, Repeat, Reproduced, drift


class Repeats:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def record(self, lane: int, lease: int, event: Reproduced | Installed) -> None:
        if isinstance(event, Reproduced):
            self._db.execute("REPLACE INTO findings VALUES (?, ?)", (lane, event.finding.model_dump_json()))
        else:
            self._db.execute("REPLACE INTO packages VALUES (?, ?)", (lease, json.dumps(event.packages)))

    def finding(self, lane: int) -> Finding | None:
        row = self._db.execute("SELECT data FROM findings WHERE lane = ?", (lane,)).fetchone()
        return Finding.model_validate_json(row["data"]) if row else None

    def versions(self, lane: int, lease: int | None = None) -> dict[str, str]:
        """The toolchain and the packages of that lease, or else of the lane's lease that says most."""
        row = self._db.execute(
            "SELECT versions, coalesce(data, '{}') AS packages FROM leases LEFT JOIN packages ON lease = id"
            " WHERE lane = ? AND card IS NOT NULL ORDER BY id IS ? DESC, length(versions) DESC LIMIT 1",
            (lane, lease),
        ).fetchone()
        if row is None:
            return {}
        versions, packages = json.loads(row["versions"]), json.loads(row["packages"])
        # A module may word its version differently once it is imported. Its metadata is the same all along.
        return {**versions, **packages}

    def drift(self, lane: int, repeat: Repeat | None) -> list[str]:
        if not (repeat and repeat.versions and (now := self.versions(lane))):
            return []
        if repeat.versions.keys() <= {"python", "torch", "triton", "driver"}:
            now = {name: now[name] for name in repeat.versions if name in now}
        return drift(repeat.versions, now)
