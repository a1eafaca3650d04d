"""The keys that give a job its secrets."""

from pydantic import BaseModel


class AccessKeys(BaseModel):
    pass
