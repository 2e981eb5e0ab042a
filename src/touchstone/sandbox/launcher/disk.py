"""Notices when a command has added too much to the disk, or when the disk is about to be full.

Reading a disk's free space is quick, but other programs change it too. Counting the command's files is exact, but
slow for a large copy. So free space is read often, and decides how soon the files are counted again.
"""

from __future__ import annotations

import _thread
import os
import stat
import sys
import time

from touchstone.sandbox.launcher import DISK_FULL, OVER_DISK_LIMIT, kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from touchstone.sandbox.launcher.request import DiskRules

_BLOCK_BYTES = 512
_DELETED = " (deleted)"
# Kept free for the runner: this much, or on a small disk this share of what was free at the start.
_RESERVED_BYTES, _RESERVED_FILES, _RESERVED_SHARE = 512 << 20, 10_000, 8
_FASTEST_BYTES_A_SECOND = 4 << 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_QUICK_COUNT_SECONDS = 0.005
# Unless free space falls, counts are at least a second apart and take at most a fiftieth of the time.
_COUNT_PAUSE, _COUNT_SHARE = 1.0, 50
_FILES_BETWEEN_READINGS = 1000


def size(found: os.stat_result) -> int:
    """The space that a file takes on disk. Holes take none, and an empty file counts as one block."""
    return max(found.st_blocks, 1) * _BLOCK_BYTES


class DiskUsage:
    """Measures a command's folders and open files. Sets `incomplete` if something cannot be measured."""

    def __init__(self, rules: DiskRules, user: int | None) -> None:
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in rules["folders"])
        self._inside = (*self._folders, *(f"{name}/" for name in rules["other_names"]))
        self._user = user
        self._elsewhere: dict[tuple[int, int], tuple[int, int]] = {}
        self.incomplete = False

    def entries(self) -> Iterator[os.stat_result]:
        """Yields the status of everything in the folders. A hard-linked file is yielded once."""
        pending, linked = list(self._folders), set()
        while pending:
            try:
                with os.scandir(pending.pop()) as listing:
                    for entry in listing:
                        try:
                            found = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        if stat.S_ISDIR(found.st_mode):
                            pending.append(entry.path)
                        elif found.st_nlink > 1:
                            if (found.st_dev, found.st_ino) in linked:
                                continue
                            linked.add((found.st_dev, found.st_ino))
                        yield found
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                self.incomplete = True

    def open_bytes(self) -> int:
        """The size of deleted files that are still open, plus the growth of open files outside the folders."""
        if sys.platform != "linux":
            return 0
        deleted: dict[tuple[int, int], int] = {}
        self._act_as(self._user)
        try:
            for pid in kernel.descendants():
                self._add_files_of(pid, deleted)
        finally:
            self._act_as(os.getuid())
        grown = (max(last - first, 0) for file, (first, last) in self._elsewhere.items() if file not in deleted)
        return sum(deleted.values()) + sum(grown)

    def _act_as(self, user: int | None) -> None:
        """Switches this thread's file-system user. In a container, root cannot see another user's open files."""
        if self._user is not None and user is not None:
            kernel.access_files_as(user, user)

    def _add_files_of(self, pid: int, deleted: dict[tuple[int, int], int]) -> None:
        if not kernel.process_stat(pid, kernel.MEMORY):
            # It is ending, unless only its first thread has ended.
            self.incomplete |= (kernel.process_stat(pid, kernel.THREADS) or 0) > 1
            return
        try:
            for name in os.listdir(f"/proc/{pid}/fd"):
                self._add_file(f"/proc/{pid}/fd/{name}", deleted)
            with open(f"/proc/{pid}/maps", "rb") as mappings:
                mapped = [os.fsdecode(row).split(maxsplit=5) for row in mappings if _DELETED.encode() in row]
        except (FileNotFoundError, ProcessLookupError):
            return
        except OSError:
            self.incomplete = True
            return
        # A memory mapping also keeps a deleted file on disk, but does not show its size.
        measured = {inode for _, inode in deleted}
        self.incomplete |= any(row[5].startswith(self._inside) and int(row[4]) not in measured for row in mapped)

    def _add_file(self, link: str, deleted: dict[tuple[int, int], int]) -> None:
        try:
            found, path, written = os.stat(link), os.readlink(link), os.lstat(link).st_mode & stat.S_IWUSR
        except FileNotFoundError:
            return
        if not stat.S_ISREG(found.st_mode) or path.startswith("/memfd:"):
            return
        file, inside = (found.st_dev, found.st_ino), path.startswith(self._inside)
        if not found.st_nlink and (inside or written):
            deleted[file] = size(found)
        elif written and not inside:
            self._elsewhere[file] = (self._elsewhere.get(file, (size(found),))[0], size(found))


class _Disk:
    def __init__(self, folder: str) -> None:
        self._handle = os.open(folder, getattr(os, "O_PATH", os.O_RDONLY))
        self.free, self._free_files = self._read()
        self.free_at_start = self.free
        self.reserved = min(_RESERVED_BYTES, self.free // _RESERVED_SHARE)
        self._reserved_files = min(_RESERVED_FILES, self._free_files // _RESERVED_SHARE)

    def free_space_lost(self) -> int:
        """By how much the free space has fallen since the last reading."""
        before = self.free
        self.free, self._free_files = self._read()
        return max(before - self.free, 0)

    @property
    def is_nearly_full(self) -> bool:
        return self.free < self.reserved or self._free_files < self._reserved_files

    def _read(self) -> tuple[int, int]:
        found = os.fstatvfs(self._handle)
        return found.f_bavail * found.f_frsize, found.f_favail


class DiskWatch:
    """Checks a command's disk use. Create it before the command starts, to count what the folders already hold."""

    def __init__(self, rules: DiskRules, user: int | None) -> None:
        self._limit = rules["max_bytes"]
        self._disks = [_Disk(folder) for folder in {os.stat(each).st_dev: each for each in rules["folders"]}.values()]
        self._usage = DiskUsage(rules, user)
        self._added = self._lost = 0
        self._counting = _thread.allocate_lock()
        self._at_start = size(os.fstat(0))  # The standard input is a deleted file.
        self._uncounted = self._usage.entries()
        began = time.monotonic()
        for found in self._uncounted:
            self._at_start += size(found)
            if time.monotonic() - began > _QUICK_COUNT_SECONDS:
                break
        self._count_seconds, self._counted_at = time.monotonic() - began, time.monotonic()
        self._started = time.time()

    def check(self) -> bytes | None:
        """Why the command must be ended, if it must."""
        if self._is_nearly_full():
            return DISK_FULL
        waited = time.monotonic() - self._counted_at
        may_be_over = self._added + self._lost > self._limit and waited > self._count_seconds
        is_due = waited > max(_COUNT_PAUSE, self._count_seconds * _COUNT_SHARE)
        return self._reason_to_end() if may_be_over or is_due else None

    def check_after_end(self) -> bytes | None:
        if self._is_nearly_full():
            return DISK_FULL
        may_be_over = self._added + self._lost > self._limit // 2
        return self._reason_to_end() if may_be_over or self._count_seconds < _QUICK_COUNT_SECONDS else None

    @property
    def pause(self) -> float:
        """How long the next check can wait."""
        room = min(self._limit - self._added - self._lost, *(disk.free - disk.reserved for disk in self._disks))
        return min(max(room / _FASTEST_BYTES_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _is_nearly_full(self) -> bool:
        self._lost += sum(disk.free_space_lost() for disk in self._disks)
        return any(disk.is_nearly_full for disk in self._disks)

    def _reason_to_end(self) -> bytes | None:
        # A folder that is moved during a count may be counted twice, so a second count must agree.
        with self._counting:
            for _ in range(2):
                if not self._count():
                    return DISK_FULL
                if self._added <= self._limit and not self._may_hide_too_much():
                    return None
        return OVER_DISK_LIMIT

    def _may_hide_too_much(self) -> bool:
        """When the count is incomplete, assumes that the command took all the space that the disks have lost."""
        return self._usage.incomplete and sum(disk.free_at_start - disk.free for disk in self._disks) > self._limit

    def _count(self) -> bool:
        """Recounts what the command has added. False if a disk became nearly full meanwhile."""
        for number, found in enumerate(self._uncounted):
            self._at_start += size(found) if found.st_ctime < self._started else 0
            if not number % _FILES_BETWEEN_READINGS and self._is_nearly_full():
                return False
        began, lost, self._usage.incomplete = time.monotonic(), self._lost, False
        total = self._usage.open_bytes()
        for number, found in enumerate(self._usage.entries()):
            total += size(found)
            if not number % _FILES_BETWEEN_READINGS and self._is_nearly_full():
                return False
        self._added, self._counted_at = total - self._at_start, time.monotonic()
        self._lost -= lost
        self._count_seconds = self._counted_at - began
        return True
