"""What each process of a benchmark measured."""

import sqlite3

from crosswarp_jobs.measurements import Measured


class Measurements:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, lane: int, lease: int, event: Measured) -> None:
        self._db.execute(
            "INSERT INTO measured VALUES (?, ?, ?)", (lane, lease, event.model_dump_json(exclude_defaults=True))
        )

    def of_lane(self, lane: int) -> list[Measured]:
        """Only the last lease's: an earlier one was cut short, and may have had another card."""
        rows = self._db.execute(
            "SELECT data FROM measured WHERE lane = ?1"
            " AND lease = (SELECT max(id) FROM leases WHERE lane = ?1 AND card IS NOT NULL) ORDER BY rowid",
            (lane,),
        )
        return [Measured.model_validate_json(data) for (data,) in rows]
