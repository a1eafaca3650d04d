"""Job keys that reach a lane as they are, a file for each subject."""

from crosswarp_jobs.keys.access import AccessKeys
from crosswarp_jobs.keys.dispatch import DispatchKeys
from crosswarp_jobs.keys.judging import JudgingKeys
from crosswarp_jobs.keys.sharing import SharingKeys
from crosswarp_jobs.keys.speed import SpeedKeys


class LaneKeys(AccessKeys, DispatchKeys, JudgingKeys, SharingKeys, SpeedKeys):
    """Lanes are stored, so each key needs a default, and has to read back what it writes."""
