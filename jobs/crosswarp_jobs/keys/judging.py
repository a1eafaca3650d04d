"""The keys that say which failures count."""

from pydantic import BaseModel


class JudgingKeys(BaseModel):
    pass
