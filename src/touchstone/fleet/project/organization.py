"""Compares a project with an organization on its forge."""

from dataclasses import dataclass
from typing import Literal

from touchstone.config.schema import ForgeSettings
from touchstone.config.toml.document import Data
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.seen import has_left_a_secret_file, read_seen
from touchstone.forges.connect import repositories_of


@dataclass(frozen=True)
class Finding:
    """How one repository differs. One that is `left out` was a member, and has been removed from the project."""

    member: str
    status: Literal["added", "left out", "renamed", "archived", "gone"]
    renamed_to: str | None = None


def compare(project: Project, owner: str, server: Data) -> list[Finding]:
    """Only the members that `owner` has on this server can be found missing."""
    forge, prefix = ForgeSettings.model_validate(server), f"{owner.lower()}/"
    members = {member.slug.lower() for member in project.members}
    on_server = (member.slug for member in project.members if _address(member.settings.forge) == _address(forge))
    here = [slug for slug in on_server if slug.lower().startswith(prefix)]
    removed = sorted(slug for slug in read_seen(project.path) - members if slug.startswith(prefix))
    listing = repositories_of(forge, owner, [*here, *removed])
    findings = []
    for slug in here:
        if (name := listing.names.get(slug)) is None:
            findings.append(Finding(slug, "gone"))
        elif name.lower() != slug.lower():
            findings.append(Finding(slug, "renamed", name))
        elif slug in listing.archived:
            findings.append(Finding(slug, "archived"))
    # Under its new name, a renamed member would get a second container.
    present = members | {listing.names.get(slug, slug).lower() for slug in here}
    unwanted = {listing.names.get(slug, slug).lower() for slug in removed}
    for slug in (slug for slug in listing.usable if slug.lower() not in present):
        was_removed = slug.lower() in unwanted or has_left_a_secret_file(project.path, slug)
        findings.append(Finding(slug, "left out" if was_removed else "added"))
    return findings


def _address(forge: ForgeSettings) -> str:
    return str(forge.server_url).rstrip("/").lower()
