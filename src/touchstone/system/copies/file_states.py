"""Records a folder's files, to tell later by their content which of them changed. Links are never followed."""

import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from touchstone.core import limits
from touchstone.core.patches.risk import EXECUTABLE, FILE, SYMLINK

FOLDER, REPOSITORY, SPECIAL, UNREADABLE = "folder", "repository", "special", "unreadable"
STORABLE = (FILE, EXECUTABLE, SYMLINK)
_CHUNK_BYTES = 1 << 16
_HEADERS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
_STAT_BYTES = 40
_EXTENDED = 0x4000


class FileState(NamedTuple):
    """What `lstat` says of a path.

    `mode` is git's, or FOLDER, REPOSITORY, SPECIAL or UNREADABLE. No program can set `changed_at`, the inode's change
    time.
    """

    mode: str
    size: int = 0
    inode: int = 0
    changed_at: int = 0
    modified_at: int = 0


_NONE: Mapping[str, FileState] = MappingProxyType({})


class Snapshot:
    def __init__(
        self,
        root: Path,
        known: Mapping[str, bytes],
        skipped: Collection[str] = (),
        states: Mapping[str, FileState] = _NONE,
    ) -> None:
        """`known` are the digests of files that need not be read, and `states` are those that were just read."""
        self.root = root
        entries = walk(root, lambda path: path not in skipped, states)
        found = {path: state for path, state in entries if path not in skipped}
        self.folders = {path for path, state in found.items() if state.mode == FOLDER}
        self.files = {path: state for path, state in found.items() if state.mode in STORABLE}
        self.digests = {path: known.get(path) or digest(root, path, state) for path, state in self.files.items()}
        # A second write within one tick of the file system's clock leaves the change time as it was.
        self._last_tick = max((state.changed_at for state in self.files.values()), default=0)

    def read_states_again(self, paths: Collection[str]) -> None:
        """For files whose times were set, and whose content is the same."""
        for path in paths:
            status = os.lstat(f"{self.root}/{path}")
            self.files[path] = self.files[path]._replace(changed_at=status.st_ctime_ns, modified_at=status.st_mtime_ns)
            self._last_tick = max(self._last_tick, status.st_ctime_ns)

    def is_regular(self, path: str) -> bool:
        return path in self.files and self.files[path].mode != SYMLINK

    def is_unchanged(self, path: str, now: FileState | None) -> bool:
        then = self.files[path]
        if now is None or now.mode != then.mode or now.size != then.size:
            return False
        if now == then and then.changed_at < self._last_tick:
            return True
        try:
            return digest(self.root, path, now) == self.digests[path]
        except OSError:
            return False


def walk(
    root: Path, enters: Callable[[str], bool], known: Mapping[str, FileState] = _NONE
) -> Iterator[tuple[str, FileState]]:
    """Yields every path but the root's `.git`. A folder that cannot be listed comes a second time, as unreadable.

    A file's `known` state is used if its folder has the time that is known too. That holds only while none but git has
    written, as git replaces files and never edits them.
    """
    pending = [("", _NONE)]
    while pending:
        prefix, files = pending.pop()
        try:
            with os.scandir(f"{root}/{prefix}") as entries:
                paths = ((prefix + entry.name, entry) for entry in entries)
                states = [
                    (path, files[path] if path in files and files[path].mode != FOLDER else state_of(entry))
                    for path, entry in paths
                ]
        except OSError:
            yield prefix.rstrip("/") or ".", FileState(UNREADABLE)
            continue
        for path, state in states:
            if state.mode == FOLDER and enters(path):
                is_as_known = path in known and known[path].modified_at == state.modified_at
                pending.append((f"{path}/", known if is_as_known else _NONE))
            if path != ".git":
                yield path, state


def read(root: Path, path: str, state: FileState) -> bytes:
    return b"".join(_chunks(root, path, state))


def digest(root: Path, path: str, state: FileState) -> bytes:
    hasher = hashlib.sha256()
    for chunk in _chunks(root, path, state):
        hasher.update(chunk)
    return hasher.digest()


def _chunks(root: Path, path: str, state: FileState) -> Iterator[bytes]:
    if state.mode == SYMLINK:
        yield os.readlink(os.fsencode(f"{root}/{path}"))  # noqa: PTH115 - a Path would tidy the target
        return
    handle, left = os.open(f"{root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), state.size
    try:
        while left and (chunk := os.read(handle, min(left, _CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk
    finally:
        os.close(handle)


def state_of(entry: os.DirEntry[str]) -> FileState:
    if entry.name == ".git":
        return FileState(REPOSITORY)
    status = entry.stat(follow_symlinks=False)
    if stat.S_ISREG(status.st_mode):
        mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
    else:
        mode = {stat.S_IFDIR: FOLDER, stat.S_IFLNK: SYMLINK}.get(stat.S_IFMT(status.st_mode), SPECIAL)
    return FileState(mode, status.st_size, status.st_ino, status.st_ctime_ns, status.st_mtime_ns)


def staged_files(copy: Path, id_bytes: int) -> dict[str, str]:
    """The object id of each path in the copy's index; empty if that is missing or not in git's default format.

    The agent could write to the index, so it is parsed here as plain data, and never given to git.
    """
    try:
        index = b"" if (copy / ".git").is_symlink() else read(copy, ".git/index", FileState(FILE, limits.CHANGED_BYTES))
    except OSError:
        return {}
    staged, start = {}, 12
    for _ in range(int.from_bytes(index[8:12]) if index.startswith(_HEADERS) else 0):
        flags = start + _STAT_BYTES + id_bytes
        name = flags + (4 if int.from_bytes(index[flags : flags + 2]) & _EXTENDED else 2)
        if (end := index.find(b"\0", name)) < 0:
            break
        staged[os.fsdecode(index[name:end])] = index[flags - id_bytes : flags].hex()
        start += (end - start + 8) // 8 * 8
    return staged
