"""An agent's settings: `agent.yaml` in its home, and its command line."""

import importlib.metadata
import os
import platform
import re
import secrets
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from crosswarp_agent.discovery import declare, discover
from crosswarp_jobs.errors import InputError
from crosswarp_jobs.farm import Registration
from crosswarp_jobs.gpu_types import CPU, TABLE, VENDORS, GpuType, Vendor, canonical
from crosswarp_jobs.jobfile.document import parse, read_text
from crosswarp_jobs.jobfile.model import Name, Section
from crosswarp_jobs.jobfile.validation import validate


def _pci_id(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", text.lower()):
        raise ValueError(f'"{text}" is not a PCI id. Write it as `lspci -nn` does, such as 8086:56a1.')
    return text.lower()


def _type_name(text: str) -> str:
    if canonical(text, ()) in ("", CPU, *VENDORS):
        raise ValueError(f'"{text}" cannot name a GPU type. Use the card\'s model, such as a750.')
    return text


class _LabType(Section):
    vendor: Vendor
    pci_ids: list[Annotated[str, AfterValidator(_pci_id)]] = []
    aliases: list[str] = []


class _AgentFile(Section):
    name: Name | None = None
    labels: dict[str, str] = {}
    gpu_types: dict[Annotated[Name, AfterValidator(_type_name)], _LabType] = {}


def versions() -> dict[str, str]:
    """What must be equal on the head and on every agent."""
    return {
        "Python": platform.python_version(),
        "Ray": importlib.metadata.version("ray"),
        "Crosswarp": importlib.metadata.version("crosswarp"),
    }


def describe_agent(
    home: Path,
    env: Mapping[str, str],
    declared: Sequence[str] = (),
    labels: Sequence[str] = (),
    name: str | None = None,
) -> tuple[Registration, list[str]]:
    """This host as the head should know it, and warnings about cards that cannot be used."""
    path = home / "agent.yaml"
    file = validate(_AgentFile, parse(read_text(path), str(path))) if path.exists() else _AgentFile()
    own = [
        GpuType(
            name=canonical(key, ()),
            vendor=row.vendor,
            pci_ids=tuple(row.pci_ids),
            aliases=tuple(canonical(alias, ()) for alias in row.aliases),
        )
        for key, row in file.gpu_types.items()
    ]
    if declared:
        cards, warnings = declare(declared, [*own, *TABLE], env), []
    else:
        found = discover(env, [*own, *TABLE])
        cards, warnings = found.cards, found.warnings
    registration = Registration(
        agent=_identity(home),
        node=secrets.token_hex(8),
        name=name or file.name or socket.gethostname(),
        host=socket.gethostname(),
        cores=len(os.sched_getaffinity(0)),
        cards=cards,
        labels=file.labels | dict(map(_label, labels)),
        gpu_types=own,
        versions=versions(),
    )
    return registration, warnings


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise InputError(f"--label {text}: write KEY=VALUE, such as --label driver=lts.")
    return key, value


def _identity(home: Path) -> str:
    """One per host, since a lab's hosts may share a home folder over the network."""
    path = home / "agents" / f"{socket.gethostname()}.id"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        fresh = path.with_suffix(f".{os.getpid()}")
        fresh.write_text(secrets.token_hex(8))
        fresh.replace(path)
    return path.read_text().strip()
