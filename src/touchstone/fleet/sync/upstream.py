"""A member's default branch as its forge has it, read without touching any checkout."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.checks.faults import settle
from touchstone.config.clone_address import is_githubs_own, is_on_disk
from touchstone.config.files import CommitFiles
from touchstone.config.schema import Settings
from touchstone.config.toml.document import table
from touchstone.core.catalog import list_hosted_forges
from touchstone.core.errors import TouchstoneError
from touchstone.fleet.project.member import Member, resolve_member
from touchstone.forges.connect import connect
from touchstone.ports.forge import Forge
from touchstone.system.git import TIMEOUT_SECONDS, origin_url
from touchstone.system.mirror import Mirror


@dataclass(frozen=True)
class Upstream:
    forge: Forge
    mirror: Mirror
    branch: str
    commit: str
    files: CommitFiles
    settings: Settings
    """What the branch would load once it was synced."""


@contextmanager
def open_upstream(member: Member, git_seconds: float = TIMEOUT_SECONDS) -> Iterator[Upstream]:
    """Raises ConfigError if the branch's files would not load once they were synced."""
    settings = member.settings.forge
    forge = forge_of(member)
    remote = forge.remote()
    with scratch_mirror() as made:
        mirror = Mirror(made.folder, git_seconds)
        branch = settings.default_branch or mirror.default_branch(remote)
        files = CommitFiles(mirror, mirror.fetch_branch(remote, branch, depth=1))
        resolution = resolve_member(member.layers, member.delivery, files)
        settle(resolution.faults)
        assert resolution.settings
        yield Upstream(forge, mirror, branch, files.commit, files, resolution.settings)


def forge_of(member: Member) -> Forge:
    """A clone address alone does not show that its server should have the token for GitHub."""
    settings = member.settings.forge
    stated = {
        key
        for layer in member.layers
        if layer.prefix != ("member", member.slug)
        for key in table(layer.data.get("forge"))
    }
    if settings.url and not is_githubs_own(settings.url) and not stated & {"provider", "url"}:
        fix = "set forge.provider to " + list_hosted_forges('"{name}"') + " in the project file"
        raise TouchstoneError("provider-assumed", f"no token was sent to {settings.url}, as its kind is unknown; {fix}")
    return connect(settings, None if settings.spec.hosted else local_origin(member))


def local_origin(member: Member) -> str | None:
    """The bare repository that is the member's local forge."""
    return checkout_origin(member.checkout) if member.checkout else member.url


def checkout_origin(checkout: Path) -> str | None:
    # In a plain folder, git would answer for whatever repository is around it.
    origin = origin_url(checkout) if (checkout / ".git").exists() else None
    if origin and is_on_disk(origin) and not origin.startswith("file://"):
        return str((checkout / origin).resolve())
    return origin


@contextmanager
def scratch_mirror() -> Iterator[Mirror]:
    with tempfile.TemporaryDirectory(prefix="touchstone-sync-") as scratch:
        yield Mirror.create(Path(scratch, "mirror.git"))
