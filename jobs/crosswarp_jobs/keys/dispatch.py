"""The keys that say how a lane's tests reach its workers."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from crosswarp_jobs.jobfile.values import MAX_WORKERS


class DispatchKeys(BaseModel):
    order: Literal["history", "collected"] = "history"
    spares: Annotated[int, Field(ge=0, le=MAX_WORKERS)] | None = None
