"""The one guard: the environment in which every Ray process runs, nodes and drivers alike."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

_FARM_SECRETS = ("CROSSWARP_TOKEN", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # With this on, Ray finds its own address by connecting toward a public resolver. Every node is told its address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    # The monitor would kill the supervising actor instead of the test that took the memory.
    "RAY_memory_monitor_refresh_ms": "0",
    # Ray would kill an actor's keepers before they have ended the trees below them.
    "RAY_kill_child_processes_on_worker_exit": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_health_check_initial_delay_ms": "2000",
    "RAY_health_check_period_ms": "2000",
    "RAY_health_check_timeout_ms": "4000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_DISABLE_IMPORT_WARNING": "1",
}


def host_environment() -> dict[str, str]:
    """What jobs inherit. Take it before `guarded` is applied to this process."""
    return {name: value for name, value in os.environ.items() if name not in (*_FARM_SECRETS, "CROSSWARP_HEAD")}


def private_folder() -> Path:
    """Ray's sockets live about 65 bytes below this folder, and a socket's path holds 107."""
    short = len(os.fsencode(tempfile.gettempdir())) <= 24
    return Path(tempfile.mkdtemp(prefix="cw-", dir=None if short else "/tmp"))


def guarded(env: Mapping[str, str], folder: Path, token: str) -> dict[str, str]:
    # Without this file in HOME, Ray probes the cloud providers' metadata addresses.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    kept = {name: value for name, value in env.items() if not name.startswith("RAY_")}
    # Packages installed with `pip --user` are found through the real HOME.
    kept.setdefault("PYTHONUSERBASE", str(Path(env.get("HOME", "~")).expanduser() / ".local"))
    return kept | _SETTINGS | {"HOME": str(folder), "RAY_TMPDIR": str(folder), "RAY_AUTH_TOKEN": token}
