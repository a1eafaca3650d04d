"""Hosts made of network namespaces, with no route to anywhere but each other."""

import contextlib
import os
import subprocess
import uuid

from harness import need, need_program, wait_for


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


class Lab:
    """Hosts on one switch, numbered from 0. The switch has a namespace of its own."""

    def __init__(self, stack, count):
        self._switch, *self.hosts = (stack.enter_context(namespace()) for _ in range(count + 1))
        self.addresses = [f"192.0.2.{number + 1}" for number in range(count)]
        _ip(self._switch, "link add switch up type bridge")
        for number, host in enumerate(self.hosts):
            _ip(self._switch, f"link add port{number} up master switch type veth peer lab netns {host[-1]}")
            _ip(host, f"address add {self.addresses[number]}/24 dev lab")
            _ip(host, "link set lab up")
        wait_for(lambda: all("state UP" in _ip(host, "link show lab") for host in self.hosts), "the links")

    def cut(self, number):
        """The host's packets vanish, and nothing tells it so."""
        _ip(self._switch, f"link set port{number} nomaster")

    def mend(self, number):
        _ip(self._switch, f"link set port{number} master switch")


def _ip(host, command):
    return subprocess.check_output(["ip", "-n", host[-1], *command.split()], text=True)
