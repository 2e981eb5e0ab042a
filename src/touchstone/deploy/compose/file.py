"""The text of the Compose file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from touchstone.core import container
from touchstone.deploy import yaml_text
from touchstone.deploy.compose.supervisor import DEFAULT_INTERVAL_SECONDS, STOP_SECONDS
from touchstone.deploy.generated import MARK
from touchstone.deploy.images.image import BASE_VARIABLE, DEFAULT_BASE, NAME, NETWORK_VARIABLE, Image
from touchstone.deploy.images.member_images import FleetImages, reference
from touchstone.deploy.rendering import forge_variables
from touchstone.deploy.volumes import compose_volume
from touchstone.fleet.names import FLEET_LABEL, MEMBER_LABEL, container_name, secret_file
from touchstone.fleet.project.member import Member
from touchstone.toolchains.catalog import BUILD_VARIABLES

HEADER = f"{MARK} Do not edit: change the project file, or add a compose.override.yaml.\n"
# The entry point drops the last two as soon as the network rules are loaded.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID", "NET_ADMIN", "SETPCAP"]
_INTERVAL = f"${{{container.INTERVAL_VARIABLE}:-{DEFAULT_INTERVAL_SECONDS}}}"
# This cannot clash with a member's service, whose name always has a hyphen.
_BASE_SERVICE = "base"
_PYTHON = "/opt/touchstone/bin/python"

Data = dict[Any, object]


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


class Service(NamedTuple):
    name: str
    member: Member
    mounts: list[Mount]


def render(
    project_name: str, compose_project: str, services: Sequence[Service], images: FleetImages, folder: Path
) -> str:
    """The text of a Compose file in `folder`. Members share one network, as Docker runs out after about 30."""
    shared = yaml_text.Shared("member", _shared(images.base))
    entries = {
        service.name: {yaml_text.MERGE: shared, **_member_entry(service, project_name, folder)} for service in services
    }
    _assign_images(entries, {service.name: images.by_slug[service.member.slug] for service in services}, images)
    document = {
        "name": compose_project,
        "x-member": shared,
        "services": entries,
        "volumes": {compose_volume(service.member): None for service in services},
    }
    return HEADER + yaml_text.dump([document])


def _assign_images(entries: dict[str, Data], used: Mapping[str, Image | str], images: FleetImages) -> None:
    """Sets each service's image. Only one service builds each image, since Compose builds all before starting any."""
    builders: dict[str, str] = {}
    for name, image in used.items():
        if isinstance(image, str):
            entries[name] |= _prebuilt(image)
            continue
        builders.setdefault(image.tag, name)
        if image is not images.base:
            entries[name]["image"] = reference(image)
    if images.derived:
        # Without this dependency, the classic builder would build the base's layers again for each image, in parallel.
        entries[_BASE_SERVICE] = {"image": _base_name(images.base), "pull_policy": "never", "scale": 0}
        builders[images.base.tag] = _BASE_SERVICE
    for image in images.contexts:
        entries[builders[image.tag]]["build"] = _build(image)
    for image in images.derived:
        entries[builders[image.tag]]["depends_on"] = [_BASE_SERVICE]


def _prebuilt(name: str) -> Data:
    """Overrides the image's own user and entry point, so that the sandbox users' network rules are always loaded."""
    return {
        "image": name,
        "pull_policy": "missing",
        "user": "0:0",
        "entrypoint": ["/bin/sh", "/etc/touchstone/entrypoint.sh"],
        "command": [_PYTHON, "-P", "-m", "touchstone.container"],
    }


def _base_name(image: Image) -> str:
    return f"{NAME}:${{TOUCHSTONE_VERSION:-{image.tag}}}"


def _shared(image: Image) -> Data:
    return {
        "image": _base_name(image),
        "pull_policy": "never",
        "restart": "unless-stopped",
        "init": True,
        "stop_grace_period": f"{STOP_SECONDS + 15}s",
        "read_only": True,
        # Java libraries unpack their native code there, and Docker's default is `noexec`.
        "tmpfs": ["/tmp:exec,mode=1777,size=512m"],
        "cap_drop": ["ALL"],
        "cap_add": _CAPABILITIES,
        "security_opt": ["no-new-privileges:true"],
        # Docker refuses more CPUs than the host has.
        "cpus": "${TOUCHSTONE_CPUS:-1}",
        "mem_limit": "${TOUCHSTONE_MEMORY:-4g}",
        "pids_limit": 2048,
        "logging": {"driver": "json-file", "options": {"max-size": "10m", "max-file": "3"}},
        "healthcheck": {
            "test": ["CMD", _PYTHON, "-P", "-m", "touchstone.container", "health"],
            # Each check starts a process, and a host may have a thousand members.
            "interval": "2m",
            "timeout": "20s",
            "start_period": "30s",
            "retries": 2,
        },
    }


def _build(image: Image) -> Data:
    return {
        "context": f"./{image.context}",
        "network": f"${{{NETWORK_VARIABLE}:-default}}",
        "args": {
            "BASE_IMAGE": f"${{{BASE_VARIABLE}:-{DEFAULT_BASE}}}",
            "AGENT_CLIS": " ".join(image.agent_clis),
            **{name: f"${{{name}:-}}" for name in BUILD_VARIABLES if image.installs_toolchains},
        },
    }


def _member_entry(service: Service, project_name: str, folder: Path) -> Data:
    environment = {name: _literal(value) for name, value in forge_variables(service.member).items()}
    return {
        "container_name": container_name(service.member.slug),
        "environment": {**environment, container.INTERVAL_VARIABLE: _INTERVAL},
        # Any other format would expand "$" in a secret.
        "env_file": [{"path": f"./{secret_file(service.name)}", "format": "raw"}],
        "volumes": [f"{compose_volume(service.member)}:{container.STATE}", *(_bind(m, folder) for m in service.mounts)],
        "labels": {FLEET_LABEL: _literal(project_name), MEMBER_LABEL: service.member.slug},
    }


def _bind(mount: Mount, folder: Path) -> Data:
    return {
        "type": "bind",
        "source": _literal(_host_path(mount.source, folder)),
        "target": mount.target,
        "read_only": not mount.writable,
        "bind": {"create_host_path": False},
    }


def _host_path(path: Path, folder: Path) -> str:
    """`path` relative to `folder`, so that both can be moved together. Absolute if they share only the root."""
    if (inside := str(path).removeprefix(f"{folder}/")) != str(path):
        return f"./{inside}"
    if path.parts[:2] != folder.parts[:2]:
        return str(path)
    return os.path.relpath(path, folder)


def _literal(text: str) -> str:
    return text.replace("$", "$$")
