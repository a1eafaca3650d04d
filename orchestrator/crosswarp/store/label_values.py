"""Which of the users' names have a place among a label's values. Places are few, and kept, so series stay bounded."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable

from crosswarp.store.database import transaction

IDLE_SECONDS = 30 * 86400
"""After this a name gives up its place, if another needs it."""
_REFRESH_SECONDS = 86400
_WHERE = "WHERE label = ? AND job_name = ?"


class LabelValues:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def admit(self, label: str, wanted: Iterable[str], most: int, job_name: str = "") -> set[str]:
        """Those of `wanted` that have a place or get one, earlier ones first. Most calls write nothing."""
        now, names = time.time(), list(dict.fromkeys(wanted))
        if self._changes(self._held(label, job_name), names, most, now) != ([], []):
            # A scrape has to go on when the disk is full. A caller's own transaction has to fail.
            errors = () if self._db.in_transaction else (sqlite3.OperationalError,)
            with contextlib.suppress(*errors), transaction(self._db):
                used, evicted = self._changes(self._held(label, job_name), names, most, now)
                for name in evicted:
                    self._evict(label, job_name, name)
                rows = [(label, job_name, name, now) for name in used]
                self._db.executemany("INSERT OR REPLACE INTO label_values VALUES (?, ?, ?, ?)", rows)
        return self._held(label, job_name).keys() & names

    def _held(self, label: str, job_name: str) -> dict[str, float]:
        return dict(
            map(tuple, self._db.execute(f"SELECT value, used_at FROM label_values {_WHERE}", (label, job_name)))
        )

    @staticmethod
    def _changes(held: dict[str, float], names: list[str], most: int, now: float) -> tuple[list[str], list[str]]:
        """The names to mark as used now, and those that lose their places."""
        idle = sorted((each for each in held.keys() - names if now - held[each] > IDLE_SECONDS), key=held.__getitem__)
        free = most - len(held)
        new = [name for name in names if name not in held][: max(0, free + len(idle))]
        stale = [name for name in names if name in held and now - held[name] > _REFRESH_SECONDS]
        return new + stale, idle[: max(0, len(new) - free)] if new else []

    def _evict(self, label: str, job_name: str, name: str) -> None:
        self._db.execute(f"DELETE FROM label_values {_WHERE} AND value = ?", (label, job_name, name))
        if label != "job_name":
            return
        for table in ("tallies", "births"):
            self._db.execute(f"DELETE FROM {table} WHERE json_extract(labels, '$.job_name') = ?", (name,))
        for table in ("label_values", "latest", "usual_compiles"):
            self._db.execute(f"DELETE FROM {table} WHERE job_name = ?", (name,))
