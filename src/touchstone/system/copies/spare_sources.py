"""Keeps the tracked files of one working copy for the next, so that git writes only those that differ.

As in `spares`, an entry is still right if it has the inode and change time that it had before any command ran. All else
is thrown away: `.git`, every other entry, and each changed folder with the files directly in it.
"""

import marshal
import os
import posixpath
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from touchstone.system import folders
from touchstone.system.copies.file_states import FOLDER, FileState, Snapshot, state_of
from touchstone.system.copies.spares import shows_every_write, stamp, wait_for_tick
from touchstone.system.mirror import Mirror

# A smaller tree is checked out in less time than keeping it takes.
LEAST_FILES = 1_000
_FORMAT = 1


class _Record(NamedTuple):
    """`files` has each file's `MODE OBJECT`, stamp and digest. `rules` is all else that decides what git writes."""

    rules: str
    made_at: int
    git_index: bytes
    files: dict[str, tuple[str, tuple[int, int], bytes]]
    folders: dict[str, tuple[int, int]]


class Reused(NamedTuple):
    """The files that a copy took over, by path. `states` has their folders too."""

    digests: dict[str, bytes]
    states: dict[str, FileState]


class SpareSources:
    """The files kept in `folder`, for one working copy of `tree` at `root`."""

    def __init__(self, folder: Path, mirror: Mirror, tree: str, root: Path) -> None:
        self._folder, self._root, self._tracked = folder, root, mirror.files(tree)
        settings = [
            file.read_bytes() for name in ("config", "info/attributes") if (file := mirror.folder / name).exists()
        ]
        attributes = [each for each in self._tracked.items() if each[0].lower().endswith(".gitattributes")]
        self._rules = ascii((_FORMAT, os.geteuid(), settings, attributes))
        self._noted: _Record | None = None
        self._numbers = count()
        self.made_at = time.time_ns()
        """When the first of the copies that have shared these files was made."""

    def lend(self) -> Reused | None:
        """Moves the files that are right for the tree to the root, with an index for git."""
        try:
            record = _Record(*marshal.loads((self._folder / "record").read_bytes()))
            if record.rules != self._rules:
                return None
            reused = self._move_in(record)
            (self._root / ".git").mkdir(parents=True)
            (self._root / ".git/index").write_bytes(record.git_index)
            self.made_at = min(self.made_at, record.made_at)
            return reused
        except (OSError, EOFError, ValueError, TypeError):
            if self._root.exists():
                self._set_aside(str(self._root))
            return None
        finally:
            if os.path.lexists(self._folder):
                folders.remove(self._folder)

    def note(self, snapshot: Snapshot, rewritten: Collection[str]) -> None:
        """Records the copy, in which no command may have run yet. `rewritten` files are not as git wrote them."""
        # They differ with submodules, and where the file system takes two names for one.
        if snapshot.files.keys() != self._tracked.keys() or not shows_every_write(self._folder.parent):
            return
        files = {
            path: (self._tracked[path], (state.inode, state.changed_at), snapshot.digests[path])
            for path, state in snapshot.files.items()
            if path not in rewritten
        }
        inner = {path: stamp(os.lstat(f"{self._root}/{path}")) for path in snapshot.folders}
        index = (self._root / ".git/index").read_bytes()
        if wait_for_tick(self._root.parent):
            self._noted = _Record(self._rules, self.made_at, index, files, inner)

    def take_back(self) -> None:
        """Keeps the copy's tracked folders as they are now. Nothing may still be running in it."""
        if not (record := self._noted):
            return
        with suppress(OSError, RuntimeError):
            if self._root.resolve() != self._root:
                return
            self._folder.mkdir(mode=0o700)
            (self._folder / "files").mkdir()
            for name in [path for path in record.folders if "/" not in path]:
                with suppress(OSError):
                    if stat.S_ISDIR((found := (self._root / name).lstat()).st_mode):
                        moved = (self._root / name).rename(self._folder / "files" / name)
                        # Moving it gave it a new change time.
                        if stamp(found) == record.folders[name]:
                            record.folders[name] = stamp(moved.lstat())
            folders.write_privately(self._folder / "record", marshal.dumps(tuple(record)))

    def _move_in(self, record: _Record) -> Reused:
        right = {path: each for path, each in record.files.items() if self._tracked.get(path) == each[0]}
        wanted, reused, root = _folders_of(right), Reused({}, {}), str(self._root)
        # Each folder's place now, and its path in the tree. Only an unchanged one is ever under the root.
        pending = [(str(self._folder / "files"), "")]
        while pending:
            place, prefix = pending.pop()
            is_in_copy = place == f"{root}/{prefix[:-1]}"
            with os.scandir(place) as listing:
                entries = [(entry.path, prefix + entry.name, state_of(entry)) for entry in listing]
            for at, path, state in entries:
                found = state.inode, state.changed_at
                if state.mode == FOLDER and path in wanted:
                    if found != record.folders.get(path):
                        at = self._set_aside(at) if is_in_copy else at
                    elif not is_in_copy:
                        (self._root / prefix).mkdir(parents=True, exist_ok=True)
                        at = str(Path(at).rename(self._root / path))
                    reused.states[path] = state
                    pending.append((at, f"{path}/"))
                elif is_in_copy and path in right and found == right[path][1]:
                    reused.digests[path], reused.states[path] = right[path][2], state
                elif is_in_copy:
                    self._set_aside(at)
        return reused

    def _set_aside(self, place: str) -> str:
        """Moves an entry out of the copy. Unlike removing, this cannot fail unnoticed."""
        return str(Path(place).rename(self._folder / f"aside-{next(self._numbers)}"))


def _folders_of(files: Mapping[str, object]) -> set[str]:
    found: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in files}:
        while folder and folder not in found:
            found.add(folder)
            folder = posixpath.dirname(folder)
    return found
