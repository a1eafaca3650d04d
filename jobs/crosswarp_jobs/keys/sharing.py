"""The keys that say when a job runs, and how it shares the farm."""

from pydantic import BaseModel


class SharingKeys(BaseModel):
    pass


class RunKeys(BaseModel):
    """Only the top of a job file has these."""
