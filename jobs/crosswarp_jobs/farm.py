"""What an agent and the head tell each other when it joins, and how the head lists cards."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from crosswarp_jobs.cards import Card
from crosswarp_jobs.gpu_types import GpuType

NODE_LABEL = "crosswarp/node"
CORES = "cores"
AGENT_LABEL = "agent"
Handle = Annotated[str, Field(pattern=r"^[0-9a-f]{8,32}$")]


class Registration(BaseModel):
    agent: Handle
    """Stays the same for one home folder."""
    node: Handle
    """New for every start of the agent's Ray node."""
    name: Annotated[str, Field(min_length=1, max_length=200)]
    host: str
    cores: int
    cards: list[Card]
    labels: dict[str, str] = {}
    gpu_types: list[GpuType] = []
    versions: dict[str, str]


class Welcome(BaseModel):
    name: str
    ray_address: str
    ray_token: str


class CardStatus(BaseModel):
    id: str
    gpu_type: str
    vendor: str | None
    model: str | None
    host: str
    agent: str
    declared: bool
    driver: str | None
    memory_bytes: int | None
    labels: dict[str, str]
    state: Literal["idle", "busy", "away"]
    run: str | None = None
    lane: str | None = None


def card_resource(card: Card) -> str:
    return f"card-{card.slot}"
