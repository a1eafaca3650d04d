"""The keys that make a lane wait less for the compiler."""

from pydantic import BaseModel


class SpeedKeys(BaseModel):
    pass
