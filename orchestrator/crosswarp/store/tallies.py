"""The totals behind the counters, as each scraper is to see them."""

import contextlib
import sqlite3

from crosswarp.store.database import transaction

Tally = tuple[str, str, float]
"""A metric, its labels as JSON, and an amount."""

_MOST_SCRAPERS = 64


class Tallies:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def all(self) -> list[Tally]:
        return list(map(tuple, self._db.execute("SELECT metric, labels, value FROM tallies")))

    def as_seen_by(self, scraper: str) -> list[Tally]:
        """A series that began since this scraper's last visit reads zero once, or `increase()` would miss its start.

        On a first visit nothing is held back: the past would look as if it had just happened.
        """
        with transaction(self._db, write=False):
            tallies = self.all()
            (newest,) = self._db.execute("SELECT coalesce(max(id), 0) FROM births").fetchone()
            known = self._db.execute("SELECT last_birth FROM scrapers WHERE name = ?", (scraper,)).fetchone()
            sql = "SELECT metric, labels FROM births WHERE id > ?"
            unseen = set(map(tuple, self._db.execute(sql, (known[0] if known else newest,))))
        if (known is None or unseen) and not self._note_visit(scraper, newest):
            return tallies
        return [(metric, labels, 0 if (metric, labels) in unseen else value) for metric, labels, value in tallies]

    def _note_visit(self, scraper: str, newest: int) -> bool:
        """False on a full disk, which is when metrics are wanted most."""
        with contextlib.suppress(sqlite3.OperationalError), transaction(self._db):
            self._db.execute("INSERT OR REPLACE INTO scrapers VALUES (?, ?)", (scraper, newest))
            recent = "SELECT rowid FROM scrapers ORDER BY rowid DESC LIMIT ?"
            self._db.execute(f"DELETE FROM scrapers WHERE rowid NOT IN ({recent})", (_MOST_SCRAPERS,))
            return True
        return False

    def new_crashes(self, lane: int) -> list[tuple[str | None, int]]:
        """By signal, the lane's tests that crashed in a way in which they had not before."""
        sql = (
            "SELECT signal, count(*) FROM standings CROSS JOIN tests USING (lane, position)"
            " CROSS JOIN attempts ON attempts.id = decided_by"
            " WHERE standings.lane = ? AND status = 'new' AND outcome = 'crashed' GROUP BY signal"
        )
        return list(map(tuple, self._db.execute(sql, (lane,))))
