"""Named tokens. Only their hashes are kept; they are long and random, so a fast hash is enough."""

import contextlib
import hashlib
import secrets
import sqlite3
import time

from crosswarp_jobs.errors import InputError, NotFoundError, suggestion
from crosswarp_jobs.tokens import NewToken, RevokedToken, TokenEntry, TokenRequest

_NOTE_USE_SECONDS = 60


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Tokens:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def create(self, asked: TokenRequest) -> NewToken:
        name, role = asked.checked()
        new = NewToken(name=name, role=role, created_at=time.time(), token=f"cw_{secrets.token_hex(24)}")
        sql = "INSERT INTO tokens (name, role, digest, created_at) VALUES (?, ?, ?, ?)"
        try:
            self._db.execute(sql, (name, role, digest(new.token), new.created_at))
        except sqlite3.IntegrityError:
            raise InputError(f'There is a token named "{name}" already. Revoke it, or choose another name.') from None
        return new

    def entries(self) -> list[TokenEntry]:
        return [TokenEntry(**row) for row in self._valid("ORDER BY name")]

    def revoke(self, name: str) -> RevokedToken:
        for row in self._valid("AND name = ?", name):
            self._db.execute("UPDATE tokens SET revoked_at = ? WHERE id = ?", (time.time(), row["id"]))
            return RevokedToken(**row, replaces_ray_token=row["role"] == "agent" or row["joined"])
        near = suggestion(name, [entry.name for entry in self.entries()])
        raise NotFoundError(f'There is no token named "{name}".{near} See `crosswarp token list`.')

    def use(self, hashed: str) -> sqlite3.Row | None:
        for row in self._valid("AND digest = ?", hashed):
            if time.time() - (row["used_at"] or 0) > _NOTE_USE_SECONDS:
                # A full disk must not lock out those who could clear it.
                with contextlib.suppress(sqlite3.OperationalError):
                    self._db.execute("UPDATE tokens SET used_at = ? WHERE id = ?", (time.time(), row["id"]))
            return row
        return None

    def note_joining(self, name: str) -> None:
        """An admin's token that is used for an agent has been given Ray's token too."""
        self._db.execute("UPDATE tokens SET joined = 1 WHERE name = ? AND revoked_at IS NULL AND NOT joined", (name,))

    def revoked_agents(self) -> int:
        sql = "SELECT count(*) FROM tokens WHERE revoked_at IS NOT NULL AND (role = 'agent' OR joined)"
        return int(self._db.execute(sql).fetchone()[0])

    def is_barred(self, name: str) -> bool:
        """The name had a token with which to start runs, and has none now."""
        sql = "SELECT max(revoked_at IS NULL) FROM tokens WHERE name = ? AND role IN ('run', 'admin')"
        return bool(self._db.execute(sql, (name,)).fetchone()[0] == 0)

    def _valid(self, clause: str, *values: str) -> list[sqlite3.Row]:
        return self._db.execute(f"SELECT * FROM tokens WHERE revoked_at IS NULL {clause}", values).fetchall()
