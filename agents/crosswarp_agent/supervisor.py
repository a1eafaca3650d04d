"""The agent's own process: join the head, keep this host's Ray node running, and rejoin when either restarts."""

import json
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from crosswarp_agent.cluster.node import NodeSpec, RayNode
from crosswarp_agent.host import HOST_FILE, Host
from crosswarp_agent.http import HeadApi
from crosswarp_agent.workspace.steps import try_lock
from crosswarp_jobs.errors import FarmError, InputError
from crosswarp_jobs.farm import CORES, NODE_LABEL, Registration, Welcome, card_resource
from crosswarp_jobs.gpu_types import TABLE

_CHECK_SECONDS = 1.0


def start_node(
    registration: Registration, host: Host, ray_token: str, ip: str, join: str | None = None, folder: Path | None = None
) -> RayNode:
    """A Ray node that offers this agent's cards. Without `join` it is the head's node as well."""
    resources: dict[str, float] = {card_resource(card): 1 for card in registration.cards}
    labels = {NODE_LABEL: registration.node} | {
        f"crosswarp/gpu.{card.gpu_type[:50]}": "true" for card in registration.cards
    }
    spec = NodeSpec(ip, join, labels=labels, resources=resources | {CORES: registration.cores})
    return RayNode(spec, ray_token, host.env, {HOST_FILE: host.to_text()}, folder)


def describe_host(
    registration: Registration, home: Path, env: Mapping[str, str], url: str, token: str, python: str | None = None
) -> Host:
    table = [*registration.gpu_types, *TABLE]
    return Host(
        home=home,
        env=dict(env),
        cores=registration.cores,
        head_url=url,
        token=token,
        table=table,
        default_python=python,
    )


def supervise(registration: Registration, host: Host, say: Callable[[str], None]) -> None:
    """Runs until interrupted."""
    with (
        (host.home / "agents" / f"{registration.agent}.lock").open("w") as lock,
        HeadApi(host.head_url, host.token) as head,
    ):
        if not try_lock(lock.fileno()):
            raise InputError(f"Another agent is using {host.home}. Give each its own --home.")
        complaint = None
        while True:
            try:
                _serve(registration.model_copy(update={"node": secrets.token_hex(8)}), host, head, say)
                complaint = None
            except (FarmError, OSError) as error:
                if complaint != (complaint := str(error)):
                    say(f"{complaint.rstrip('.')}. Trying again.")
            time.sleep(_CHECK_SECONDS)


def _serve(registration: Registration, host: Host, head: HeadApi, say: Callable[[str], None]) -> None:
    welcome = Welcome.model_validate_json(head.call("POST", "/agents", json=registration.model_dump(mode="json")))
    with socket.create_connection((head.host, head.port), timeout=5) as connection:
        ip = connection.getsockname()[0]
    if welcome.ray_address.startswith("127."):
        ip = "127.0.0.1"
    with start_node(registration, host, welcome.ray_token, ip, welcome.ray_address) as node:
        node.wait_until_ready()
        joined = False
        while node.tree.wait(_CHECK_SECONDS if joined else 0.1) is None:
            try:
                state = json.loads(head.call("GET", f"/nodes/{registration.node}", timeout=5))["state"]
            except FarmError:
                continue
            if state == "gone":
                break
            if state == "alive" and not joined:
                joined = True
                say(f"Joined {head.url} as {welcome.name}.")
    say("Lost the head. Rejoining.")
