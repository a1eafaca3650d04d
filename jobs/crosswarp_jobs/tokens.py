"""Named tokens, as the head and its clients speak of them."""

import re
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

from crosswarp_jobs.errors import InputError, suggestion

Role = Literal["read", "run", "agent", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    role: str = "run"

    def checked(self) -> tuple[str, Role]:
        if not re.fullmatch(r"\w[\w.@+-]{0,63}", self.name):
            raise InputError(f"{self.name!r} cannot name a token. Use up to 64 letters, digits and any of . _ @ + -")
        for role in ROLES:
            if role == self.role:
                return self.name, role
        raise InputError(f'"{self.role}" is not a role.{suggestion(self.role, ROLES)} Roles: {", ".join(ROLES)}.')


class TokenEntry(BaseModel):
    name: str
    role: Role
    created_at: float
    used_at: float | None = None
    """To the minute."""


class NewToken(TokenEntry):
    token: str


class RevokedToken(TokenEntry):
    replaces_ray_token: bool
