"""What a head says when an error ends it. Left to Python, Ray's own hook would first hang for a minute."""

import traceback
from pathlib import Path

from crosswarp_agent.limits.disk import shortage
from crosswarp_jobs.errors import CrosswarpError


def why_stopped(error: Exception, home: Path) -> str:
    if isinstance(error, CrosswarpError):
        return str(error)
    details = "".join(traceback.format_exception(error))
    if short := shortage(home, None):
        return f"The head cannot write to its disk: {short}. What it recorded is kept. Free some space and start again."
    return f"{details}The head has failed. Start it again; its runs will carry on."
