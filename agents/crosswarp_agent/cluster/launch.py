"""The process that `RayNode` starts: Ray's own node, less the parts that a farm has no use for.

`ray start` refuses to join a cluster unless it may look up its route through a public address, and always starts the
server that reports usage. Ray's `Node` class needs neither; it is private, hence the narrow pin on Ray's version.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from ray._private.node import Node
from ray._private.parameter import RayParams

from crosswarp_agent.cluster.guard import ray_folder

_OBJECT_STORE_BYTES = 256 * 1024 * 1024


class _QuietNode(Node):
    def start_api_server(self, *_: Any, **__: Any) -> None:
        """The dashboard and the usage reporter live in this server."""


def main(spec: dict[str, Any], ready: int) -> None:
    if not (Path.home() / "ray_bootstrap_config.yaml").exists() or os.environ.get("RAY_AUTH_MODE") != "token":
        sys.exit("Ray is started only through the guard.")
    is_head = spec["join"] is None
    parameters = RayParams(
        node_ip_address=spec["ip"],
        gcs_address=spec["join"],
        gcs_server_port=spec["port"] if is_head else None,
        # Ray keeps this many workers warm. Cores and cards are custom resources.
        num_cpus=1 if spec["resources"] else 0,
        num_gpus=0,
        resources=spec["resources"],
        labels=spec["labels"],
        object_store_memory=_OBJECT_STORE_BYTES,
        temp_dir=str(ray_folder(Path.home())),
        webui="",
        no_monitor=True,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
    )
    node = _QuietNode(parameters, head=is_head, shutdown_at_exit=False, spawn_reaper=False)
    os.write(ready, node.address.encode())
    while not node.dead_processes():  # type: ignore[no-untyped-call]
        time.sleep(0.5)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), int(sys.argv[2]))
