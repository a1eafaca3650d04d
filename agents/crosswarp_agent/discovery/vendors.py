"""The table of vendors, and the pin that shows one card and hides every other."""

from collections.abc import Mapping

from crosswarp_agent.discovery import amd, intel, nvidia
from crosswarp_agent.discovery.backend import Backend, Pin
from crosswarp_jobs.cards import Card
from crosswarp_jobs.gpu_types import CPU, Vendor

BACKENDS: Mapping[Vendor, Backend] = {"intel": intel.BACKEND, "nvidia": nvidia.BACKEND, "amd": amd.BACKEND}


def exclusive(shown: Pin) -> dict[str, str | None]:
    hidden = {name: value for backend in BACKENDS.values() for name, value in backend.hidden.items()}
    return {**hidden, **shown}


def cpu_card() -> Card:
    return Card(slot=CPU, gpu_type=CPU, pin=exclusive({}))
