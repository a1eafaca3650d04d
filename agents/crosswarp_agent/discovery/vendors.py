"""The table of vendors, and the pin that shows one card and hides every other."""

from collections.abc import Mapping, Sequence

from crosswarp_agent.discovery import amd, intel, nvidia
from crosswarp_agent.discovery.backend import Backend, Pin
from crosswarp_jobs.cards import Card
from crosswarp_jobs.gpu_types import CPU, Vendor

BACKENDS: Mapping[Vendor, Backend] = {"intel": intel.BACKEND, "nvidia": nvidia.BACKEND, "amd": amd.BACKEND}


def exclusive(shown: Pin) -> dict[str, str | None]:
    hidden = {name: value for backend in BACKENDS.values() for name, value in backend.hidden.items()}
    return {**hidden, **shown}


def together(cards: Sequence[Card]) -> Card:
    """Several of an agent's cards as one, whose pin shows them all and no other."""
    if len(cards) == 1:
        return cards[0]
    pin = dict(cards[0].pin)
    for name, hiding in exclusive({}).items():
        if shown := [mask for card in cards if (mask := card.pin.get(name)) and mask != hiding]:
            pin[name] = ",".join(shown)
    # HIP's list counts within ROCr's.
    if visible := pin.get(amd.ROCR):
        pin[amd.HIP] = ",".join(map(str, range(visible.count(",") + 1)))
    slot = "+".join(card.slot for card in cards)
    return cards[0].model_copy(update={"slot": slot, "pin": pin, "members": list(cards)})


def cpu_card() -> Card:
    return Card(slot=CPU, gpu_type=CPU, pin=exclusive({}))
