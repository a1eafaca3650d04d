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
    # A lab's row wins by id or by name. Among the built-in rows the id is the better witness.
    lab_rows = [row for row in table if row not in TABLE and (gpu.pci_id in row.pci_ids or row.name == by_model)]
    if lab_rows and lab_rows[0].vendor == vendor:
        return canonical(lab_rows[0].name, table)
    if by_id := by_pci_id(gpu.pci_id, table):
        return by_id
    if (owner := vendor_of(by_model, table)) is not None:
        return by_model if owner == vendor else vendor + by_model
    # A model without a number, such as "AMD Radeon Graphics", would lump unlike cards together.
    if any(map(str.isdigit, by_model)) or (by_model and gpu.pci_id is None):
        return by_model
    return vendor + (gpu.pci_id or ":gpu").partition(":")[2]
