"""Lends large folders to one working copy after another, each time exactly as the originals are.

A spare is moved in and out, not copied. No program can set an inode's change time, so an entry with the inode and
change time that it had when it was last right is still right. Every other entry is copied again from the original.
"""

import marshal
import mmap
import os
import shutil
import stat
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from touchstone.system import folders

# By the path inside a spare, which is empty or starts with a slash.
_Stamps = dict[str, tuple[int, int]]
_TICK_SECONDS, _MOST_TICKS = 0.002, 50


class Spares:
    """The spares of the entries of `store`, for one working copy."""

    def __init__(self, store: Path) -> None:
        self._store, self._folder = store, store / "spare"
        self._folder.mkdir(exist_ok=True)
        self._lent: dict[str, Path] = {}
        self._originals: dict[str, tuple[Path, _Stamps]] = {}
        self._owner: int | None = None
        self._stamps: dict[str, _Stamps] = {}
        with suppress(OSError, EOFError, ValueError, TypeError):
            self._stamps = marshal.loads((self._folder / "stamps").read_bytes())

    def lend(self, places: dict[str, Path]) -> None:
        """Puts what the store has under each name at its place, which must not exist."""
        for name, place in places.items():
            original = self._store / name
            if not _is_folder(original) or not shows_every_write(self._folder):
                _copy(original, place)
                continue
            try:
                (self._folder / name).rename(place)
                self._stamps[name] = _Repair(str(original), str(place)).run(self._stamps.get(name, {}))
            except OSError:
                if os.path.lexists(place):
                    # Unlike removing, this cannot fail unnoticed.
                    place.rename(self._folder / name)
                _copy(original, place)
                self._stamps[name] = _stamps_of(str(place), "")
            self._lent[name] = place
        wait_for_tick(self._folder)

    def hand_over(self, name: str, place: Path) -> None:
        """Moves the original itself, if there is one, to a place where it may change. Call it before `lend`."""
        stamps: _Stamps = {}
        if (self._store / name).exists():
            (self._store / name).rename(place)
            with suppress(OSError):
                stamps = _stamps_of(str(place), "") if shows_every_write(self._folder) else {}
        self._originals[name] = place, stamps

    def give_to(self, user: int) -> None:
        """Changes the owner of what is still right, which would otherwise count as a change to all of it."""
        if user == self._owner:
            return
        self._owner = user
        for name, place in self._lent.items():
            stamps = self._stamps[name]
            found = {path: _status(f"{place}{path}") for path in stamps if path}
            right = [
                path for path, each in found.items() if each and stamp(each) == stamps[path] and each.st_uid != user
            ]
            for path in right:
                os.chown(f"{place}{path}", user, user, follow_symlinks=False)
            # Afterwards, as two of them may be links to one file.
            stamps |= {path: stamp(os.lstat(f"{place}{path}")) for path in right}
        wait_for_tick(self._folder)

    def take_back(self) -> None:
        """Keeps what was lent, as it is now. One that cannot be kept is copied anew for the next working copy."""
        for name, (place, before) in self._originals.items():
            self._forget_changed(name, place, before)
        try:
            folders.write_privately(self._folder / "stamps", marshal.dumps(self._stamps))
        except OSError:
            for name in self._originals:
                self.discard(name)
        for name, place in self._lent.items():
            with suppress(OSError, RuntimeError):
                if place.resolve() == place and place.is_dir():
                    self.discard(name)
                    place.rename(self._folder / name)

    def discard(self, name: str) -> None:
        if (self._folder / name).exists():
            folders.remove(self._folder / name)

    def _forget_changed(self, name: str, place: Path, before: _Stamps) -> None:
        """Where an original has changed, its spare is no longer right."""
        known = self._stamps.get(name, {})
        found = {path: _status(f"{place}{path}") for path in known.keys() & before.keys()}
        self._stamps[name] = {path: known[path] for path, now in found.items() if now and stamp(now) == before[path]}


class _Repair:
    """Makes `spare` equal to `original` again. Paths are strings, as there may be a hundred thousand."""

    def __init__(self, original: str, spare: str) -> None:
        self._original, self._spare = original, spare
        self._opened: set[str] = set()

    def run(self, known: _Stamps) -> _Stamps:
        stamps: _Stamps = {}
        pending = [""]
        while pending:
            path = pending.pop()
            found = _status(self._spare + path)
            is_folder = found is not None and stat.S_ISDIR(found.st_mode)
            if found and path and stamp(found) == known.get(path):
                stamps[path] = known[path]
                pending += _children(self._spare, path) if is_folder else ()
            elif is_folder and _is_folder(self._original + path):
                self._open(path)
                pending += (wanted := _children(self._original, path))
                for extra in set(_children(self._spare, path)).difference(wanted):
                    folders.remove(Path(self._spare + extra))
            else:
                self._open(path.rpartition("/")[0])
                if found:
                    folders.remove(Path(self._spare + path))
                    if os.path.lexists(self._spare + path):
                        raise FileExistsError(path)
                _copy(Path(self._original + path), Path(self._spare + path))
                stamps |= _stamps_of(self._spare, path)
        return stamps | {path: self._close(path) for path in sorted(self._opened, reverse=True)}

    def _open(self, path: str) -> None:
        """Makes a folder writable, without any access list that was added to it."""
        if path not in self._opened:
            self._opened.add(path)
            Path(self._spare + path).chmod(0o700)
            if hasattr(os, "listxattr"):
                for name in set(os.listxattr(self._spare + path)).difference(os.listxattr(self._original + path)):
                    os.removexattr(self._spare + path, name)

    def _close(self, path: str) -> tuple[int, int]:
        if sorted(_children(self._spare, path)) != sorted(_children(self._original, path)):
            raise FileExistsError(path)
        original = os.lstat(self._original + path)
        os.chown(self._spare + path, original.st_uid, original.st_gid)
        shutil.copystat(self._original + path, self._spare + path)
        return stamp(os.lstat(self._spare + path))


def _copy(original: Path, place: Path) -> None:
    if original.is_symlink() or original.is_file():
        shutil.copy2(original, place, follow_symlinks=False)
    else:
        folders.copy(original, place)


def _stamps_of(root: str, top: str) -> _Stamps:
    stamps, pending = {}, [top]
    while pending:
        found = os.lstat(root + (path := pending.pop()))
        stamps[path] = stamp(found)
        pending += _children(root, path) if stat.S_ISDIR(found.st_mode) else ()
    return stamps


def _children(root: str, path: str) -> list[str]:
    return [f"{path}/{name}" for name in os.listdir(root + path)]  # noqa: PTH208


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _is_folder(path: str | Path) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


def wait_for_tick(folder: Path) -> bool:
    """Waits until a write would get a later change time than any so far. False if that clock is too slow."""
    os.utime(folder)
    before = folder.stat().st_ctime_ns
    for _ in range(_MOST_TICKS):
        os.utime(folder)
        if folder.stat().st_ctime_ns > before:
            return True
        time.sleep(_TICK_SECONDS)
    return False


@cache
def shows_every_write(folder: Path) -> bool:
    """Whether a write through a memory map moves the change time there at once. On tmpfs it does not."""
    with tempfile.TemporaryFile(dir=folder) as file:
        os.write(file.fileno(), b"0")
        before = os.fstat(file.fileno()).st_ctime_ns
        # Twice, as a clock that counts whole seconds may happen to tick once.
        if not (wait_for_tick(folder) and wait_for_tick(folder)):
            return False
        with suppress(OSError), mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] += 1
        return os.fstat(file.fileno()).st_ctime_ns > before
