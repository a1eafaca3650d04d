"""What a finished lane's speed comes to: its gates, and its place in the job's trends."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crosswarp.head.ledger import Lane, Ledger


def judge_speed(ledger: "Ledger", lane: "Lane") -> None:
    pass
