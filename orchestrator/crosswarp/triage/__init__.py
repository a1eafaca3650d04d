"""Say what kind of failure a log shows, and give it a signature that the same fault has everywhere."""

from crosswarp.triage.diagnosis import Diagnosis, classify
from crosswarp.triage.rules import KINDS, Kind

__all__ = ["KINDS", "Diagnosis", "Kind", "classify"]
