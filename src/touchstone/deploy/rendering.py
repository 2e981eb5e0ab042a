"""What the Compose and Kubernetes renderers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from touchstone.config.schema import Settings
from touchstone.core import container
from touchstone.core.errors import Problem
from touchstone.deploy import generated
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.system import folders

State = Literal["written", "current", "drifted", "absent"]
DOCKER_HOST = "host.docker.internal"


@dataclass(frozen=True)
class Rendering:
    """The result of rendering a fleet. A check has no steps.

    Between `preparation_steps` and `start_steps`, `sync` prints which members' settings still have to be proposed.
    """

    files: Mapping[Path, State]
    warnings: Sequence[Problem]
    preparation_steps: Sequence[str] = ()
    start_steps: Sequence[str] = ()

    @property
    def drifted(self) -> bool:
        return not {"drifted", "absent"}.isdisjoint(self.files.values())


def compared(path: Path, text: str) -> State:
    found = generated.read_text(path)
    return "absent" if found is None else "current" if found == text else "drifted"


def written(path: Path, text: str) -> State:
    if compared(path, text) == "current":
        return "current"
    path.parent.mkdir(parents=True, exist_ok=True)
    folders.replace(path, text.encode())
    return "written"


def loopback_warnings(project: Project, place: str) -> list[Problem]:
    """Warns of each server with a loopback address, which a member cannot reach. `place` is "container" or "pod"."""
    urls = {url for member in project.members for url in server_urls(member.settings)}
    hosts = {url: urlsplit(url).hostname or "" for url in urls}
    own = sorted(url for url, host in hosts.items() if host in ("localhost", "::1") or host.startswith("127."))
    fix = "use an address that it can reach" + (f", such as {DOCKER_HOST}" if place == "container" else "")
    return [
        Problem("loopback-address", f"inside a {place}, {url} is the {place} itself; {fix}", "warning") for url in own
    ]


def forge_variables(member: Member) -> dict[str, str]:
    """The environment that tells a container which repository to read its configuration from."""
    forge = {key: getattr(member.settings.forge, key) for key in container.FORGE_VARIABLES} | {"slug": member.slug}
    return {container.FORGE_VARIABLES[key]: value for key, value in forge.items() if value}


def server_urls(settings: Settings) -> list[str]:
    """The addresses that the settings give for the forge, the engines and the registries."""
    engines = (engine.server_url for engine in settings.engines_in_use())
    return sorted(filter(None, {settings.forge.url, *engines, *(each.url for each in settings.registry.values())}))
