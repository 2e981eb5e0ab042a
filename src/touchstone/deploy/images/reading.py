"""Reads what members' repositories need: a checkout from disk, and any other from its default branch on the forge."""

import hashlib
import json
import logging
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from touchstone.config.files import Files
from touchstone.config.loader import Config
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.deploy.images.additions import additions_for
from touchstone.deploy.images.record import Additions, from_data
from touchstone.fleet.project.member import Member, resolve_member
from touchstone.fleet.sync.upstream import forge_of, open_upstream
from touchstone.stacks import current
from touchstone.stacks.tree import CheckoutTree, CommitTree, Tree
from touchstone.system import folders
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
_THREADS = 16
_ASKING_SECONDS = 20
_MOST_FAILURES_PER_SERVER = 3
_QUIET_SECONDS = 5


class _NoFiles(Tree):
    def read(self, path: str, limit: int = 0) -> bytes:
        return b""

    def preload(self, paths: Iterable[str]) -> None:
        """There is nothing to read."""


def of_settings(member: Member) -> Additions:
    """What the gates that its settings list need, for a member whose files are unknown."""
    return additions_for(member.settings, _NoFiles(()))


def read_all(members: Sequence[Member], release: str) -> dict[str, Additions | TouchstoneError | OSError]:
    results, said_at = {}, time.monotonic()
    with tempfile.TemporaryDirectory(prefix="touchstone-sync-") as scratch:
        reader = _Reader(Mirror.create(Path(scratch, "empty.git"), _ASKING_SECONDS), release)
        pool = ThreadPoolExecutor(_THREADS)
        try:
            for member, result in zip(members, pool.map(reader.attempt, members), strict=True):
                results[member.slug] = result
                if time.monotonic() - said_at > _QUIET_SECONDS:
                    log.info("read what %d of %d repositories need", len(results), len(members))
                    said_at = time.monotonic()
        finally:
            pool.shutdown(cancel_futures=True)
    return results


@dataclass
class _Reader:
    """`empty_mirror` is only used to ask the forge for a branch's commit."""

    empty_mirror: Mirror
    release: str
    """Changes with Touchstone's own code, and so with what it would detect."""
    _failures: defaultdict[str, list[Transient]] = field(default_factory=lambda: defaultdict(list))

    def attempt(self, member: Member) -> Additions | TouchstoneError | OSError:
        try:
            if checkout := member.checkout:
                return _cached(
                    member,
                    (self.release, _stamp(checkout)),
                    lambda: _detected(member, member.files, CheckoutTree(checkout)),
                )
            commit = self._head(member)
            return _cached(member, (self.release, commit), lambda: _fetched(member)) if commit else _fetched(member)
        except (TouchstoneError, OSError) as error:
            return error

    def _head(self, member: Member) -> str | None:
        settings = member.settings.forge
        failures = self._failures[settings.server_url] if settings.spec.hosted else []
        if len(failures) >= _MOST_FAILURES_PER_SERVER:
            # Each of the rest would fail too, after the same wait.
            raise failures[0]
        ref = f"refs/heads/{settings.default_branch}" if settings.default_branch else "HEAD"
        try:
            commit = self.empty_mirror.remote_commit(forge_of(member).remote(), ref)
        except Transient as error:
            failures.append(error)
            raise
        failures.clear()
        return commit


def _fetched(member: Member) -> Additions:
    with open_upstream(member) as upstream:
        return _detected(member, upstream.files, CommitTree(upstream.mirror, upstream.commit))


def _detected(member: Member, files: Files | None, tree: Tree) -> Additions:
    """What the repository needs, with the targets that a run would detect once its settings were merged."""
    settings, stack, _ = resolve_member(member.layers, member.delivery, files)
    assert settings and files
    config = Config(settings, files, [], stack)
    if current.is_detecting(config):
        config = current.with_targets_of(config, tree, must_run_tests=False)
    return additions_for(config.settings, tree)


def _stamp(checkout: Path) -> object:
    """Changes with git's index, and with the files in the top two levels. Starting git would cost far more."""
    top = list(os.scandir(checkout))
    below = (entry for each in top if each.is_dir(follow_symlinks=False) for entry in _entries(each))
    stats = ((entry.path, entry.stat(follow_symlinks=False)) for entry in (*top, *below))
    return sorted((path, found.st_mtime_ns, found.st_size) for path, found in stats)


def _entries(folder: os.DirEntry[str]) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return [] if folder.name == "node_modules" else list(os.scandir(folder))
    return []


def cache_file_of(member: Member) -> Path:
    return folders.user_cache() / "image-needs" / _digest(member.slug, member.checkout, member.url)


def _cached(member: Member, state: object, read: Callable[[], Additions]) -> Additions:
    """The last answer if the repository's state and the fleet's settings are the same, or else a new one."""
    file = cache_file_of(member)
    key = _digest(member.fragment, state)
    with suppress(OSError, ValueError):
        stored, _, content = file.read_text().partition("\n")
        if stored == key:
            return from_data(json.loads(content))
    found = read()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        folders.write_privately(file, f"{key}\n{json.dumps(found._asdict())}".encode())
    return found


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
