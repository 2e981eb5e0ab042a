"""Stops a renamed fleet or member from starting on an empty volume, by comparing with the file last rendered."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from touchstone.core import container
from touchstone.core.errors import Problem
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import first_few
from touchstone.deploy import generated
from touchstone.fleet.names import compose_project_name, normalized, volume_name
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member

if TYPE_CHECKING:
    from touchstone.system import git
else:
    git = LazyModule("touchstone.system.git")

# Regular expressions, since parsing a large fleet's YAML takes longer than rendering it, and fails on a merge conflict.
_PROJECT = re.compile(r'^name: "?([\w-]+)"?$', re.MULTILINE)
_VOLUME = re.compile(
    rf'^ +- "?([\w.-]+):{container.STATE}"?$(?:\n +- type: bind\n +source: (.+)\n +target: {container.CHECKOUT}$)?',
    re.MULTILINE,
)
_CLAIM = re.compile(r'^ +claimName: "?([\w.-]+)"?$', re.MULTILINE)
_HUB_CLAIM = re.compile(r'^kind: Deployment\nmetadata:\n +name: "?([\w.-]+)"?$', re.MULTILINE)
_NAMED = 5


def compose_project(project: Project, file: Path) -> tuple[str, list[Problem]]:
    """The Compose project's name, with an error if it abandons the volumes, or a warning if only `file` has it."""
    if project.compose_project:
        return project.compose_project, []
    name, found = compose_project_name(normalized(project.name)), _PROJECT.search(generated.read_text(file) or "")
    if not found or found[1] == name:
        return name, []
    fix = f'add compose_project = "{found[1]}" below `name`'
    if found[1] in map(compose_project_name, (project.name, unicodedata.normalize("NFD", project.name))):
        message = f"name: only {file} records what this fleet's volumes are called; {fix}"
        return found[1], [Problem("fleet-renamed", message, "warning", str(project.path))]
    message = (
        f"name: the state is in the volumes of {found[1]}, and {name} would start without it. "
        f"If the fleet was renamed, {fix}. If this is another fleet, delete {file}"
    )
    return name, [Problem("fleet-renamed", message, path=str(project.path))]


def compose_volume(member: Member) -> str:
    return member.volume or volume_name(member.slug)


def compose_refusals(project: Project, file: Path) -> list[Problem]:
    earlier = dict(_VOLUME.findall(generated.read_text(file) or ""))
    return list(_refusals(project, file, earlier, compose_volume))


def kubernetes_refusals(project: Project, file: Path, claim_name: Callable[[Member], str]) -> list[Problem]:
    text = generated.read_text(file) or ""
    earlier = dict.fromkeys(sorted(set(_CLAIM.findall(text)) - set(_HUB_CLAIM.findall(text))), "")
    return list(_refusals(project, file, earlier, claim_name))


def _refusals(
    project: Project, file: Path, earlier: Mapping[str, str], volume_of: Callable[[Member], str]
) -> Iterator[Problem]:
    """Finds shared volumes and renamed members. `earlier` maps each volume in `file` to its checkout, or to ""."""
    used: dict[str, Member] = {}
    for member in project.members:
        if (other := used.setdefault(volume := volume_of(member), member)) is not member:
            message = f'member."{member.slug}": {other.slug} has the volume {volume} too; give one another `volume`'
            yield Problem("volume-shared", message, path=str(project.path))
    added = [member for volume, member in used.items() if volume not in earlier and not member.volume]
    unused = {volume: _checkout(source, file) for volume, source in earlier.items() if added and volume not in used}
    identities = {volume: checkout and _identity(checkout) for volume, checkout in unused.items()}
    for member in added if unused else ():
        identity = member.checkout and _identity(member.checkout)
        if matching := [volume for volume, old in identities.items() if not (old and identity) or old == identity]:
            line = f'volume = "{matching[0]}"' if len(matching) == 1 else "its old volume's name, as `volume`,"
            message = (
                f'member."{member.slug}": it would start with no state, and nothing would use '
                f"{first_few(matching, _NAMED)}. If it was renamed, add {line} to its table. "
                f"If no member was renamed, delete {file}"
            )
            yield Problem("member-renamed", message, path=str(project.path))


def _checkout(source: str, file: Path) -> Path | None:
    """The checkout that a mount's `source` in `file` names. None if there is no source, or the folder is gone."""
    path = file.parent / yaml.safe_load(source).replace("$$", "$") if source else None
    return path if path and path.is_dir() else None


def _identity(checkout: Path) -> str:
    """Identifies the repository by its first commit, so that two checkouts of it match, or else by its path."""
    return ((checkout / ".git").exists() and git.first_commit(checkout)) or str(checkout.resolve())
