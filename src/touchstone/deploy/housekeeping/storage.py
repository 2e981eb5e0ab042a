"""What a state folder and the user's cache hold, and which of it can be made again."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from touchstone.core.container import LOCK_FILE, in_container
from touchstone.core.errors import Blocked
from touchstone.state.folder import OWNER_FILE, StateFolder, owner_of
from touchstone.state.repository import Repository
from touchstone.state.store import open_store
from touchstone.system import folders, process
from touchstone.toolchains import users

_HEX = "[0-9a-f]"
_UNFINISHED = "." + _HEX * 8
"""The end of the name of a file that `system.folders` was writing when it was killed."""
_SET_ASIDE = ".pruned"


class Kind(NamedTuple):
    """`patterns` are exact, since the folder may hold the user's files too."""

    patterns: tuple[str, ...]
    holds: str
    can_be_made_again: bool = False


_MIRROR = Kind(("mirror.git", "mirror.new"), "the copy of the repository", True)
_SHARED_TOOLCHAINS = Kind(("toolchains",), "toolchains, for every repository on this host", True)
# In the order of removal. The file that names the folder's owner, and the lock, are removed after these.
_IN_STATE = (
    _MIRROR,
    Kind(tuple(f"work/{name}" for name in folders.IN_WORK), "working copies", True),
    Kind(("installed-dependencies",), "the last install", True),
    Kind(("spare-sources",), "tracked files for the next working copy", True),
    Kind(("repository-maps",), "maps of recent commits", True),
    Kind(("forge-cache",), "the forge's last answers", True),
    Kind(("compiled-templates",), "compiled templates", True),
    Kind(("base-gates.json", "test-rates.json"), "results of tests on the last base", True),
    Kind(("harness-snapshots",), "snapshots of the harness"),
    Kind(("kept-candidates",), "changes that can be inspected or published"),
    Kind(("kept-patches",), "patches that were rehearsed or refused"),
    Kind(("run-logs",), "what the engine printed"),
    Kind((f"replaced-{'[0-9]' * 8}-????????",), "the state from before a restore"),
    Kind(("state.sqlite", "state.sqlite-wal", "state.sqlite-shm", "state.sqlite-journal"), "the database"),
    Kind(("change-results.json", "wake-setbacks.json", "runner-id"), "small records"),
)
# A folder that has never been used may have files of the user's with these names.
_IN_USED_STATE = Kind(("validated", "PAUSED", "health.json", "report.json", OWNER_FILE), "small records")
_IN_CONTAINER = Kind(("toolchains",), "toolchains that the image lacks", True)
_IN_CACHE = (
    _SHARED_TOOLCHAINS,
    Kind(("maps",), "maps from `touchstone understand`", True),
    Kind(("image-needs",), "what fleet members add to their images", True),
    Kind((f"rest-{_HEX * 8}.json",), "notes that nothing is due", True),
    Kind(("evaluations",), "the repositories and home folders of evaluations"),
)


@dataclass(frozen=True)
class Entry:
    path: Path
    holds: str
    bytes: int
    prunable: bool
    pruned: bool = False
    note: str = ""


def state_entries(state: StateFolder) -> Iterator[tuple[Path, Kind]]:
    """What is ours in the folder, without its lock."""
    if not _has_been_ours(state):
        return
    kinds = [*([_IN_CONTAINER] if in_container() else []), *_IN_STATE]
    for kind in (*kinds, *([_IN_USED_STATE] if owner_of(state.path) else [])):
        yield from _matches(state.path, kind)


def _has_been_ours(state: StateFolder) -> bool:
    """In any other folder, even a file with one of our names is the user's."""
    return bool(owner_of(state.path)) or any((state.path / name).exists() for name in (LOCK_FILE, "state.sqlite"))


def _matches(folder: Path, kind: Kind) -> Iterator[tuple[Path, Kind]]:
    for pattern in kind.patterns:
        for form in (f".{pattern}{_UNFINISHED}", f".{pattern}{_SET_ASIDE}", pattern):
            yield from ((path, kind) for path in sorted(folder.glob(form)))


def survey(repository: Repository) -> list[Entry]:
    found = list(state_entries(repository.state))
    if not in_container():
        found += (each for kind in _IN_CACHE for each in _matches(folders.user_cache(), kind))
    needed = _why_the_mirror_is_needed(repository)
    entries = []
    for path, kind in found:
        note = "it is a link" if path.is_symlink() else needed if kind is _MIRROR else ""
        entries.append(Entry(path, kind.holds, _size(path), kind.can_be_made_again and not note, note=note))
    return entries


def prune(repository: Repository) -> list[Entry]:
    """Raises `Busy` during a run. Toolchains that another repository's run is using are kept."""
    state = repository.state
    # State from a newer version is refused before anything in its folder is touched.
    with open_store(repository, create=False):
        pass
    with state.locked() if _has_been_ours(state) else nullcontext():
        return [_pruned(entry) if entry.prunable else entry for entry in survey(repository)]


def _pruned(entry: Entry) -> Entry:
    try:
        with users.unused(entry.path) if entry.holds == _SHARED_TOOLCHAINS.holds else nullcontext():
            discard(entry.path)
    except Blocked:
        return replace(entry, prunable=False, note="another repository's run is using it")
    return replace(entry, pruned=True)


def discard(path: Path) -> None:
    """Renames a folder first, so that a kill cannot leave a half-deleted folder that looks complete."""
    if path.is_dir() and not path.name.endswith(_SET_ASIDE) and path.parent.name != "work":
        aside = path.with_name(f".{path.name}{_SET_ASIDE}")
        folders.remove(aside)
        path = path.rename(aside)
    folders.remove(path)
    if os.path.lexists(path):
        raise PermissionError(0, "this could not be deleted; delete it as its owner", str(path))


def _why_the_mirror_is_needed(repository: Repository) -> str:
    if in_container():
        return "the member reads its configuration from it"
    with open_store(repository, create=False) as store:
        return "an unfinished run needs it" if store.jobs.unfinished() or store.jobs.publications() else ""


def _size(path: Path) -> int:
    if not path.is_dir() or path.is_symlink():
        return path.lstat().st_blocks * 512 if os.path.lexists(path) else 0
    done = process.run(["du", "-sk", "--", str(path)], env={"PATH": os.defpath}, timeout=900)
    return int(done.stdout.partition(b"\t")[0] or 0) * 1024
