"""What a run is judged on, fixed when it is submitted: its base branch, and the files that its job names."""

from pydantic import BaseModel


class Lineage(BaseModel):
    """Where one commit stands to its base branch."""

    branch: str | None = None
    at_tip: bool = False
    """It is the branch as it was then."""
    ancestors: list[str] = []
    """The branch's commits, newest first."""


class Grounds(BaseModel):
    lineages: dict[str, Lineage] = {}
    """By commit."""
    beside_job: dict[str, str] = {}
    """Texts by path from the job file's folder."""
    by_lane: dict[str, dict[str, str]] = {}
    """The rules and expectations of each lane: texts by path."""
