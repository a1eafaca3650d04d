"""Who is calling, and the role that a route asks of them."""

import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from crosswarp.store.tokens import Tokens, digest
from crosswarp_jobs.tokens import ROLES, RevokedToken, Role


@dataclass(frozen=True)
class Caller:
    name: str | None
    """None for the head's own admin token, whose holder says who they are."""
    role: Role = "admin"
    number: int | None = None

    def user(self, claimed: str) -> str:
        return claimed if self.name is None else self.name

    def require_owner(self, user: str, what: str) -> None:
        if self.role != "admin" and self.name != user:
            raise HTTPException(403, f"{what} belongs to {user or 'another user'}. Ask them, or use an admin token.")


@dataclass(frozen=True)
class Needs:
    """Marks a route with the roles that the gate lets through to it."""

    roles: tuple[Role, ...]

    async def __call__(self, request: Request) -> Caller:
        caller: Caller = request.state.caller
        return caller


Reader = Annotated[Caller, Depends(Needs(ROLES))]
Runner = Annotated[Caller, Depends(Needs(("run", "admin")))]
Agent = Annotated[Caller, Depends(Needs(("agent", "admin")))]
Admin = Annotated[Caller, Depends(Needs(("admin",)))]


class Access:
    """The tokens of one life of a head, which is also one life of Ray's token."""

    def __init__(self, own_token: str, tokens: Tokens | None, *, open_metrics: bool = False) -> None:
        """An embedded head has no named `tokens`, whatever a standing head in the same home has."""
        self.tokens, self.open_metrics = tokens, open_metrics
        self._own = digest(own_token)
        self._revoked_before = set(tokens.revoked() if tokens else ())
        self._joined: set[int | None] = set()

    def identify(self, token: str) -> Caller | None:
        if secrets.compare_digest(digest(token), self._own):
            return Caller(None)
        row = self.tokens.use(token) if self.tokens else None
        return Caller(row["name"], row["role"], row["id"]) if row else None

    def note_joining(self, caller: Caller) -> None:
        self._joined.add(caller.number)

    def revoke(self, tokens: Tokens, name: str) -> RevokedToken:
        row = tokens.revoke(name)
        return RevokedToken(**row, replaces_ray_token=self._may_hold_ray(row["id"], row["role"]))

    def ray_is_exposed(self) -> bool:
        """Someone who may hold Ray's token has lost the right to it."""
        revoked = self.tokens.revoked() if self.tokens else {}
        return any(self._may_hold_ray(number, revoked[number]) for number in revoked.keys() - self._revoked_before)

    def _may_hold_ray(self, number: int, role: str) -> bool:
        return role == "agent" or number in self._joined


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


HeadAccess = Annotated[Access, Depends(_access)]
