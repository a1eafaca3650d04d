"""Find this host's cards, or take a lab's word for them, and check the device that a worker really got."""

from crosswarp_agent.discovery.declaration import declare
from crosswarp_agent.discovery.detection import Found, discover
from crosswarp_agent.discovery.identity import mismatch
from crosswarp_agent.discovery.vendors import together

__all__ = ["Found", "declare", "discover", "mismatch", "together"]
