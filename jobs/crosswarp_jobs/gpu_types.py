"""The table of GPU types, and how people's names for them are read."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

Vendor = Literal["intel", "nvidia", "amd"]
VENDORS: tuple[Vendor, ...] = ("intel", "nvidia", "amd")
CPU = "cpu"


class GpuType(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    vendor: Vendor
    pci_ids: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


def _row(name: str, vendor: Vendor, devices: str, aliases: str = "") -> GpuType:
    maker = {"intel": "8086", "nvidia": "10de", "amd": "1002"}[vendor]
    ids = tuple(f"{maker}:{device}" for device in devices.split())
    return GpuType(name=name, vendor=vendor, pci_ids=ids, aliases=tuple(aliases.split()))


TABLE: tuple[GpuType, ...] = (
    _row("a770", "intel", "56a0 5690", "a770m"),
    _row(
        "bmg",
        "intel",
        "e20b e209 e20c e211 e212 e202 e20d e210 e215 e216 e220 e221 e222 e223",
        "b580 b570 b60 b50 battlemage",
    ),
    _row("pvc", "intel", "0bd9 0bda 0bdb 0b6e 0bd4 0bd5 0bd6", "max1100 max1550 pontevecchio"),
    _row("rtx4090", "nvidia", "2684", "4090"),
    _row("h100", "nvidia", "2330 2331 2321"),
    _row("h200", "nvidia", "2335"),
    _row("mi300", "amd", "74a0 74a1", "mi300x mi300a"),
)

_BRAND_WORDS = re.compile(
    r"\((r|tm)\)|[®™]|\b(intel|nvidia|amd|geforce|tesla|arc|pro|instinct|radeon|data center|gpu|graphics)\b"
)


def canonical(name: str, table: Sequence[GpuType] = TABLE) -> str:
    """The type or vendor that a name means. A name that the table lacks is only tidied."""
    whole = re.sub(r"[^a-z0-9]", "", name.lower())
    model = re.sub(r"[^a-z0-9]", "", _BRAND_WORDS.sub("", re.sub(r"[-_]", " ", name.lower())))
    for row in table:
        if {whole, model} & {row.name, *row.aliases}:
            return row.name
    return model or whole


def vendor_of(gpu_type: str, table: Sequence[GpuType] = TABLE) -> Vendor | None:
    return next((row.vendor for row in table if row.name == gpu_type), None)
