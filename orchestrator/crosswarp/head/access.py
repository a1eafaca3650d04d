"""Who is calling, and the role that a route asks of them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends


@dataclass(frozen=True)
class Caller:
    name: str | None
    """None for the head's own admin token, whose holder says who they are."""


async def _caller() -> Caller:
    return Caller(None)


Reader = Annotated[Caller, Depends(_caller)]
Runner = Annotated[Caller, Depends(_caller)]
Agent = Annotated[Caller, Depends(_caller)]
Admin = Annotated[Caller, Depends(_caller)]
