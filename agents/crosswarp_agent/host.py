"""What an agent leaves for its actors: the host as it was before Ray, and the way to the head."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from crosswarp_jobs.gpu_types import GpuType

HOST_FILE = "host.json"


class Host(BaseModel):
    home: Path
    env: dict[str, str]
    cores: int
    head_url: str
    token: str
    table: list[GpuType]
    default_python: str | None = None

    @property
    def scratch(self) -> Path:
        """The node's private folder, which goes when the node does, however that ends."""
        return Path.home()

    def to_text(self) -> str:
        # Variables need not be valid UTF-8, which pydantic's own encoder insists on.
        return json.dumps(self.model_dump(), default=str)

    @classmethod
    def of_this_node(cls) -> Self:
        return cls.model_validate(json.loads((Path.home() / HOST_FILE).read_text()))
