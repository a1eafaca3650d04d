"""Hosts made of network namespaces, with no route to anywhere but each other."""

import contextlib
import os
import subprocess
import uuid

from harness import need, need_program


@contextlib.contextmanager
def namespace():
    """The command prefix for a network that has only loopback."""
    need(os.geteuid() == 0, "network namespaces need root")
    need_program("ip")
    name = f"cw{uuid.uuid4().hex[:8]}"
    made = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
    need(made.returncode == 0, f"network namespaces cannot be made here: {made.stderr.strip()}")
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield ["ip", "netns", "exec", name]
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)
