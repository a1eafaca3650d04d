"""`crosswarp head`: where it listens, its token, and how to join it."""

import contextlib
import logging
import os
import secrets
import socket
import sys
from pathlib import Path
from typing import NoReturn

import psutil

from crosswarp.head.intake import Intake
from crosswarp.head.ownership import claim
from crosswarp.head.server import Head
from crosswarp_agent.cluster.guard import host_environment, new_credentials
from crosswarp_agent.cluster.node import NodeSpec, RayNode
from crosswarp_agent.http import checked_token, is_loopback
from crosswarp_jobs.errors import FarmError, InputError


def run(home: Path, listen: str, token: str | None, advertise: str | None, ray_port: int) -> NoReturn:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", stream=sys.stdout)
    logging.getLogger("crosswarp").setLevel(logging.INFO)
    env, status = host_environment(), 0
    with claim(home, embedded=False) as owner, _listen(listen) as listener:
        bound, port = listener.getsockname()
        ip = _resolve(advertise) if advertise else _own_address() if bound == "0.0.0.0" else bound
        admin = checked_token(token) if token else _stored_token(home)
        flags = f"--head http://{ip}:{port} --token {'$CROSSWARP_TOKEN' if token else admin}"

        def announce() -> None:
            print(f"Listening on http://{ip}:{port}{' (this host only; see --listen)' if is_loopback(ip) else ''}")
            print(
                f"  Add an agent:  crosswarp agent {flags}\n  Run a job:     crosswarp run JOB.yaml {flags}", flush=True
            )

        credentials = new_credentials(tls=False)
        with RayNode(NodeSpec(ip, port=ray_port), credentials, env, {}) as node:
            try:
                Head(Intake(home, env, embedded=False), owner, listener, admin, node, None, credentials).run(announce)
            except FarmError as error:
                print(error, file=sys.stderr)
                status = error.exit_status
    sys.stdout.flush()
    # Ray's own exit handlers would wait for the node that has just been ended.
    os._exit(status)


def _listen(listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    if not port.isdigit() or int(port) > 65535:
        raise InputError(f"--listen {listen}: write HOST:PORT, such as 0.0.0.0:8470.")
    try:
        return socket.create_server((_resolve(host or "127.0.0.1"), int(port)))
    except OSError as error:
        raise InputError(
            f"Cannot listen on {listen}: {os.strerror(error.errno or 0)}. Choose another with --listen."
        ) from None


def _resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise InputError(f'"{host}" is not a known host name or an IPv4 address.') from None


def _own_address() -> str:
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = [
        each.address
        for name, assigned in psutil.net_if_addrs().items()
        for each in assigned
        if name in up and each.family == socket.AF_INET and not is_loopback(each.address)
        if not name.startswith(("docker", "br-", "virbr"))
    ]
    if len(addresses) > 1:
        raise InputError(
            f"This host has several addresses: {', '.join(addresses)}. Name the agents' one with --advertise."
        )
    return addresses[0] if addresses else "127.0.0.1"


def _stored_token(home: Path) -> str:
    path = home / "token"
    with (
        contextlib.suppress(FileExistsError),
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
    ):
        file.write(secrets.token_hex(24))
    return checked_token(path.read_text())
