"""Opening a home's database, at the current version."""

import contextlib
import fcntl
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from crosswarp.store.schema import VERSION, migration
from crosswarp_jobs.errors import InputError

FILE_NAME = "crosswarp.db"


def connect(home: Path) -> sqlite3.Connection:
    path = home / FILE_NAME
    db = sqlite3.connect(path, timeout=60, isolation_level=None)
    db.row_factory = sqlite3.Row
    try:
        if _version(db) != VERSION:
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                _migrate(db, path)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be opened: {error}. Restore it, or use another --home.") from None
    db.execute("PRAGMA synchronous = NORMAL")
    return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    if (version := _version(db)) > VERSION:
        raise InputError(f"{path} is at version {version}, from a newer Crosswarp. Upgrade, or use another --home.")
    db.execute("PRAGMA journal_mode = WAL")
    for number in range(version + 1, VERSION + 1):
        db.executescript(f"BEGIN IMMEDIATE; {migration(number)}; PRAGMA user_version = {number}; COMMIT;")


@contextlib.contextmanager
def transaction(db: sqlite3.Connection, *, write: bool = True) -> Iterator[None]:
    """Inside another transaction, this is a part of it."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with db:
        yield
