"""The text of the Compose file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from touchstone.core import container, hub
from touchstone.core.container import BASE_VARIABLE, DEFAULT_BASE
from touchstone.core.hub.fleet import HUB
from touchstone.deploy import hub_secrets, hub_service, yaml_text
from touchstone.deploy.compose.supervisor import STOP_SECONDS
from touchstone.deploy.generated import MARK
from touchstone.deploy.images.image import NAME, NETWORK_VARIABLE, Image
from touchstone.deploy.images.member_images import FleetImages, reference
from touchstone.deploy.rendering import DOCKER_HOST, forge_variables, server_urls
from touchstone.deploy.volumes import compose_volume
from touchstone.fleet import hub_key
from touchstone.fleet.names import FLEET_LABEL, HUB_LABEL, MEMBER_LABEL, container_name, secret_file
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.toolchains.catalog import BUILD_VARIABLES

HEADER = f"{MARK} Do not edit: change the project file, or add a compose.override.yaml.\n"
# The entry point drops the last two as soon as the network rules are loaded.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID", "NET_ADMIN", "SETPCAP"]
_INTERVAL = f"${{{container.INTERVAL_VARIABLE}:-{container.DEFAULT_INTERVAL_SECONDS}}}"
# This cannot clash with a member's service, whose name always has a hyphen.
_BASE_SERVICE = "base"
_HUB_VOLUME = "touchstone-hub"
# With the dot, the name of a stopped hub is not looked up in the host's search domains.
_HUB_URL = f"http://{HUB}.:{hub.PORT}"
_LOGGING = {"driver": "json-file", "options": {"max-size": "10m", "max-file": "3"}}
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
    project: Project, compose_project: str, services: Sequence[Service], images: FleetImages, folder: Path
) -> str:
    """The text of a Compose file in `folder`. Members share one network, as Docker runs out after about 30."""
    shared = yaml_text.Shared("member", _shared(images.base))
    entries = {
        service.name: {yaml_text.MERGE: shared, **_member_entry(service, project.name, folder)} for service in services
    }
    entries[HUB] = _hub_entry(project, images)
    used = {service.name: images.by_slug[service.member.slug] for service in services}
    _assign_images(entries, used | ({HUB: images.base} if images.in_use else {}), images)
    document = {
        "name": compose_project,
        "x-member": shared,
        "services": entries,
        "volumes": dict.fromkeys([*(compose_volume(service.member) for service in services), _HUB_VOLUME]),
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
    for image in images.in_use:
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
        "logging": _LOGGING,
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
            **image.build_arguments,
            **{name: f"${{{name}:-}}" for name in BUILD_VARIABLES if image.uses_mirrors},
        },
    }


def _member_entry(service: Service, project_name: str, folder: Path) -> Data:
    environment = {name: _literal(value) for name, value in forge_variables(service.member).items()}
    names_the_host = any(urlsplit(url).hostname == DOCKER_HOST for url in server_urls(service.member.settings))
    return {
        "container_name": container_name(service.member.slug),
        "environment": {**environment, container.INTERVAL_VARIABLE: _INTERVAL, hub.URL_VARIABLE: _HUB_URL},
        # Any other format would expand "$" in a secret.
        "env_file": [
            {"path": f"./{secret_file(service.name)}", "format": "raw"},
            f"./{hub_secrets.token_file(service.name)}",
        ],
        "volumes": [f"{compose_volume(service.member)}:{container.STATE}", *(_bind(m, folder) for m in service.mounts)],
        "labels": {FLEET_LABEL: _literal(project_name), MEMBER_LABEL: service.member.slug},
        # Docker on Linux does not know this name otherwise.
        **({"extra_hosts": [f"{DOCKER_HOST}:host-gateway"]} if names_the_host else {}),
    }


def _hub_entry(project: Project, images: FleetImages) -> Data:
    """No member depends on it, as Compose would then recreate them all with it."""
    image, publish = images.of_hub, project.outline.hub.publish
    return {
        "image": image if isinstance(image, str) else _base_name(image),
        "pull_policy": "missing" if isinstance(image, str) else "never",
        "restart": "unless-stopped",
        "init": True,
        "user": f"{hub_service.USER}:{hub_service.USER}",
        "read_only": True,
        "tmpfs": ["/tmp:mode=1777,size=64m"],
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "mem_limit": f"{hub_service.MEMORY_MIB}m",
        "pids_limit": 256,
        "logging": _LOGGING,
        "healthcheck": {
            "test": ["CMD", "curl", "--silent", "--fail", "--noproxy", "*", f"http://127.0.0.1:{hub.PORT}/health"],
            "interval": "2m",
            "start_period": "30s",
        },
        **({"ports": [f"{publish}:{hub.PORT}"]} if publish else {}),
        "env_file": [{"path": f"./{hub_key.OWN_FILE}", "format": "raw"}],
        "volumes": [f"{_HUB_VOLUME}:{hub.STATE}"],
        "labels": {FLEET_LABEL: _literal(project.name), HUB_LABEL: "true"},
        "entrypoint": hub_service.PROGRAM,
        "command": list(map(_literal, hub_service.arguments(project))),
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
