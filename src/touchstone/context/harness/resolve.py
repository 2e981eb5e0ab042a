"""The project's rules for agents: a file of the repository, or a snapshot of another repository."""

import logging
import os
import posixpath
from pathlib import Path

from touchstone.config.schema import HarnessSettings
from touchstone.context.harness.external import SNAPSHOTS, RemoteOf, find_source, take_snapshot
from touchstone.core.container import in_container
from touchstone.core.errors import Blocked, Postponed, TouchstoneError, Transient
from touchstone.core.run_state import Harness
from touchstone.state.repository import CONFIGURATION_REF, Repository
from touchstone.system.git import Git
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)


def resolve_harness(repository: Repository, remote_of: RemoteOf, mirror: Mirror, base: str) -> Harness | None:
    """The harness of a run on `base`; None when none is configured."""
    settings = repository.settings.harness
    if settings.mode is None:
        return None
    if settings.mode == "external":
        return _external(repository, remote_of, repository.state.path / SNAPSHOTS)
    entrypoint = _entrypoint(settings)
    if not _has_file(mirror.git, base, entrypoint):
        raise _entrypoint_missing(entrypoint, f"the default branch, at {base[:12]},", "push it")
    return Harness(entrypoint=entrypoint, folder=None, revision=base)


def inspect_harness(
    repository: Repository, remote_of: RemoteOf, folder: Path, store: Path | None = None
) -> Harness | None:
    """The harness, for commands other than a run. Outside a container, an embedded one is read from `folder`."""
    settings = repository.settings.harness
    if settings.mode is None:
        return None
    if settings.mode == "external":
        if store is None:
            repository.state.make()
        return _external(repository, remote_of, store or repository.state.path / SNAPSHOTS)
    mirror = Mirror(repository.state.mirror)
    if in_container() and (commit := mirror.resolve(CONFIGURATION_REF)):
        return resolve_harness(repository, remote_of, mirror, commit)
    entrypoint = _entrypoint(settings)
    file = Path(os.path.realpath(folder / entrypoint))
    if not (file.is_file() and file.is_relative_to(folder.resolve())):
        raise _entrypoint_missing(entrypoint, str(folder), "add it")
    git = Git(folder)
    head = git.optional("rev-parse", "--verify", "--quiet", "HEAD")
    if not (head and _has_file(git, head, entrypoint)):
        log.warning("%s is not committed, and a run needs it on the default branch", entrypoint)
        head = "uncommitted"
    return Harness(entrypoint=entrypoint, folder=None, revision=head)


def _external(repository: Repository, remote_of: RemoteOf, store: Path) -> Harness:
    settings = repository.settings.harness
    assert settings.source and settings.ref
    try:
        snapshot = take_snapshot(find_source(repository, settings.source, settings.ref, remote_of), settings.ref, store)
    except Blocked:
        raise
    except TouchstoneError as error:
        raise _fetch_error(settings, error) from None
    entrypoint = _entrypoint(settings)
    if not (snapshot / entrypoint).is_file():
        raise _entrypoint_missing(entrypoint, f"{settings.source}, at {snapshot.name[:12]},", "push it")
    return Harness(
        entrypoint=str(snapshot / entrypoint), folder=str(snapshot), revision=snapshot.name, source=settings.source
    )


def _fetch_error(settings: HarnessSettings, error: TouchstoneError) -> TouchstoneError:
    subject = f"the harness {settings.source}"
    if "not our ref" in str(error):
        return Blocked("harness-ref-missing", f"{subject} has no commit {settings.ref}; correct harness.ref")
    if error.code == "forge-denied":
        fix = "check harness.source, and that the forge's token may read that repository"
        return Blocked("harness-denied", f"{subject} is absent or private; {fix}")
    if isinstance(error, Transient):
        return Postponed("harness-unavailable", f"{subject} cannot be fetched now: {error}")
    return Blocked("harness-unusable", f"{subject} cannot be read: {error}")


def _entrypoint(settings: HarnessSettings) -> str:
    assert settings.entrypoint
    return posixpath.normpath(settings.entrypoint)


def _has_file(git: Git, commit: str, path: str) -> bool:
    question = os.fsencode(f"{commit}:{path}\n")
    return git.text("cat-file", "--batch-check=%(objecttype)", "--follow-symlinks", stdin=question) == "blob"


def _entrypoint_missing(entrypoint: str, place: str, fix: str) -> Blocked:
    message = f'{place} has no file "{entrypoint}" of its own; {fix}, or correct harness.entrypoint'
    return Blocked("harness-entrypoint-missing", message)
