"""The cards that someone has taken out of service, and why."""

import sqlite3
from collections.abc import Iterable

from crosswarp.store.database import transaction


class Drains:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def all(self) -> dict[str, str]:
        return dict(map(tuple, self._db.execute("SELECT card, reason FROM drains")))

    def add(self, cards: Iterable[str], reason: str) -> None:
        with transaction(self._db):
            self._db.executemany("INSERT OR REPLACE INTO drains VALUES (?, ?)", [(card, reason) for card in cards])

    def remove(self, cards: Iterable[str]) -> None:
        with transaction(self._db):
            self._db.executemany("DELETE FROM drains WHERE card = ?", [(card,) for card in cards])
