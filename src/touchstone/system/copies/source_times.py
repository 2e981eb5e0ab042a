"""Gives a copy's files the modification times that build tools expect.

Cargo and make reuse a result that is newer than its sources. So a file that is as it was when the build cache was kept
gets the time that it had then, and every other file a later one than anything in that cache.
"""

import hashlib
import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from touchstone.core.answers import Value
from touchstone.system.copies.file_states import Snapshot, walk

_SECOND = 10**9


class SourceTimes(Value):
    """By the key of each file and folder: a digest of its content, and its modification time in nanoseconds."""

    kept_at: int = 0
    entries: dict[str, tuple[str, int]] = {}

    def for_copy(self, snapshot: Snapshot) -> dict[str, int]:
        """The time that each of the snapshot's paths must have."""
        now, times = max(time.time_ns(), self.kept_at + 1), {}
        for path, content in _contents(snapshot).items():
            earlier, then = self.entries.get(_key(path), ("", 0))
            # Python's bytecode and mypy's cache compare whole seconds.
            times[path] = then if content == earlier else max(now, (then // _SECOND + 1) * _SECOND)
        return times

    @classmethod
    def of(cls, snapshot: Snapshot, folder_times: Mapping[str, int]) -> "SourceTimes":
        """The times of the files that are still as in the snapshot. A folder's own moves with each build in it."""
        now, entries = dict(walk(snapshot.root, snapshot.folders.__contains__)), {}
        for path, content in _contents(snapshot).items():
            if path not in snapshot.files:
                entries[_key(path)] = content, folder_times[path]
            elif snapshot.is_unchanged(path, now.get(path)):
                with suppress(OSError):
                    entries[_key(path)] = content, os.lstat(f"{snapshot.root}/{path}").st_mtime_ns
        return cls(kept_at=time.time_ns(), entries=entries)


def _contents(snapshot: Snapshot) -> dict[str, str]:
    """A folder's content is the names in it."""
    names: dict[str, list[str]] = defaultdict(list, {folder: [] for folder in ("", *snapshot.folders)})
    for path in sorted([*snapshot.files, *snapshot.folders]):
        names[posixpath.dirname(path)].append(path)
    files = {path: state.mode + snapshot.digests[path].hex() for path, state in snapshot.files.items()}
    return files | {folder: hashlib.sha256(ascii(inside).encode()).hexdigest() for folder, inside in names.items()}


def _key(path: str) -> str:
    """JSON cannot hold every file name."""
    return ascii(path)
