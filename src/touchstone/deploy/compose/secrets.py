"""The folder of members' secret files, and which members a secret is for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from touchstone.config.schema import Settings
from touchstone.core.errors import Problem
from touchstone.core.lazy import LazyModule
from touchstone.deploy import generated, hub_secrets, secret_files
from touchstone.deploy.secret_files import Inspection
from touchstone.fleet.names import SECRETS_FOLDER, secret_file, service_name
from touchstone.fleet.project.member import Member
from touchstone.system import folders

if TYPE_CHECKING:
    import pathspec
else:
    pathspec = LazyModule("pathspec")

_LISTED = 5


def file_of(member: Member, folder: Path) -> Path:
    return folder / secret_file(service_name(member.slug))


def folder_refusals(folder: Path, services: Iterable[str]) -> list[Problem]:
    secrets = folder / SECRETS_FOLDER
    if os.path.lexists(secrets) and not secrets.is_dir():
        return [Problem("foreign-file", "the secret files need this as a folder; move it", path=str(secrets))]
    rules = generated.read_text(secrets / ".gitignore")
    if rules is None or rules == generated.IGNORE_EVERYTHING:
        return []
    ignored = pathspec.GitIgnoreSpec.from_lines(rules.splitlines())
    if all(ignored.match_file(f"{service}.env") for service in services):
        return []
    message = 'git would not ignore the secret files; add the line "*.env"'
    return [Problem("secrets-not-ignored", message, path=str(secrets / ".gitignore"))]


def inspect(member: Member, folder: Path) -> Inspection:
    """What the member's file still needs. One that does not exist yet needs every variable."""
    file, variables = file_of(member, folder), secret_files.needed_variables(member.settings)
    return secret_files.inspect(file, variables) if os.path.lexists(file) else Inspection(blank=variables)


def blank_lines(inspections: Mapping[Path, Inspection]) -> list[str]:
    """A line for each of the first few files that have blank secrets."""
    lines = [f"  {file}: {', '.join(found.blank)}" for file, found in inspections.items() if found.blank]
    return [*lines[:_LISTED], *([f"  and {len(lines) - _LISTED} more files"] if lines[_LISTED:] else [])]


def blank_names(inspections: Mapping[Path, Inspection]) -> list[str]:
    return sorted({name for found in inspections.values() for name in found.blank})


def variables_of(member: Member, folder: Path) -> set[str]:
    """The variables that the member's settings can use, and any others that its file has a line for."""
    usable = {*secret_files.needed_variables(member.settings), *member.settings.forge.spec.app_variables}
    return usable | secret_files.names_in(_text(member, folder))


def differing_hosts(name: str, members: Sequence[Member]) -> list[str]:
    """The hosts to which the members send the variable, if they differ between members. Otherwise it is empty."""
    distinct = {hosts for member in members if (hosts := _hosts_receiving(name, member.settings))}
    return sorted(set().union(*distinct)) if len(distinct) > 1 else []


def _hosts_receiving(name: str, settings: Settings) -> frozenset[str]:
    urls = [engine.base_url for engine in settings.engines_in_use() if engine.key_variable == name]
    urls += [registry.url for registry in settings.registry.values() if registry.token_env == name]
    if name in (settings.forge.spec.token_variable, *settings.forge.spec.app_variables):
        # A forge's token goes only to the registries of that forge.
        urls = [settings.forge.server_url]
    return frozenset(urlsplit(url or "").hostname or "the engine's own" for url in urls)


def write(folder: Path, members: Sequence[Member], values: Mapping[str, Mapping[str, str]]) -> list[Path]:
    """Writes `values`, by slug, to the members' files, after reading them all. Returns the files that changed."""
    hub_secrets.make_folders(folder)
    texts = [(file_of(member, folder), _text(member, folder), values[member.slug]) for member in members]
    changed = []
    for file, before, new in texts:
        after = secret_files.with_values(before, new)
        if after != before or not file.exists() or file.stat().st_mode & 0o077:
            folders.write_privately(file.resolve(), after.encode())
            changed.append(file)
    return changed


def _text(member: Member, folder: Path) -> str:
    text = secret_files.text_to_edit(file_of(member, folder))
    return (
        secret_files.blank_text(member.slug, secret_files.needed_variables(member.settings)) if text is None else text
    )
