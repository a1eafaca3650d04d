"""Ask every vendor for its GPUs, and give each a type."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crosswarp_agent.discovery.backend import Gpu
from crosswarp_agent.discovery.host import Host
from crosswarp_agent.discovery.vendors import BACKENDS, cpu_card, exclusive
from crosswarp_jobs.cards import Card
from crosswarp_jobs.gpu_types import TABLE, GpuType, Vendor, by_pci_id, canonical, vendor_of


@dataclasses.dataclass(frozen=True)
class Found:
    cards: list[Card]
    warnings: list[str]


def discover(
    env: Mapping[str, str], table: Sequence[GpuType] = TABLE, *, root: Path = Path("/"), timeout: float = 60
) -> Found:
    """The cards that a process with `env` may use, then the `cpu` card. Each vendor's library gets `timeout`."""
    host = Host(env, table, root, timeout)
    with ThreadPoolExecutor(len(BACKENDS)) as pool:
        surveys = list(pool.map(lambda backend: list(backend.detect(host)), BACKENDS.values()))
    cards, warnings = [], []
    for vendor, findings in zip(BACKENDS, surveys, strict=True):
        for finding in findings:
            if isinstance(finding, Gpu):
                facts = {**vars(finding), "pin": exclusive(finding.pin)}
                cards.append(Card(gpu_type=_gpu_type(finding, vendor, table), vendor=vendor, **facts))
            else:
                warnings.append(f"Cannot use the {vendor} {finding.which}: {finding.why}.")
    return Found([*cards, cpu_card()], warnings)


def _gpu_type(gpu: Gpu, vendor: Vendor, table: Sequence[GpuType]) -> str:
    by_model = canonical(re.sub(r"\[0x\w+\]", "", gpu.model or ""), table)
    by_id = by_pci_id(gpu.pci_id, table)
    own_rows = [row for row in table if row.vendor == vendor]
    if listed := next((row.name for row in own_rows if row.name in (by_id, by_model)), by_id):
        # A lab's row wins by either, but among the table's own rows the id is the better witness.
        return listed if by_id is None or listed not in {row.name for row in TABLE} else by_id
    if vendor_of(by_model, table) is not None:
        return vendor + by_model
    # A model without a number, such as "AMD Radeon Graphics", would lump unlike cards together.
    if any(map(str.isdigit, by_model)) or (by_model and gpu.pci_id is None):
        return by_model
    return vendor + (gpu.pci_id or ":gpu").partition(":")[2]
