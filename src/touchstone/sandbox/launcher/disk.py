"""Notices when a command has added too much to the disk, or when the disk is about to be full.

Reading a disk's free space is quick, but other programs change it too. Counting the command's files is exact, but
slow for a large copy. So free space is read often, and decides how soon the files are counted again.
"""

from __future__ import annotations

import _thread
import os
import time

from touchstone.sandbox.launcher import DISK_FULL, OVER_DISK_LIMIT
from touchstone.sandbox.launcher.footprint import Footprint, size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.launch_request import DiskRules

# SavedRun free for the runner: this much, or on a small disk this share of what was free at the start.
_RESERVED_BYTES, _RESERVED_FILES, _RESERVED_SHARE = 512 << 20, 10_000, 8
_FASTEST_BYTES_A_SECOND = 4 << 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_QUICK_COUNT_SECONDS = 0.03
# Unless free space falls, counts are at least a second apart and take at most a fiftieth of the time.
_COUNT_PAUSE, _COUNT_SHARE = 1.0, 50
_FILES_BETWEEN_READINGS = 1000


class _Disk:
    def __init__(self, folder: str) -> None:
        self._handle = os.open(folder, getattr(os, "O_PATH", os.O_RDONLY))
        self.free, self._free_files = self._read()
        self.free_at_start = self.free
        self.reserved = min(_RESERVED_BYTES, self.free // _RESERVED_SHARE)
        self._reserved_files = min(_RESERVED_FILES, self._free_files // _RESERVED_SHARE)

    def fall(self) -> int:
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
    """Made before the command starts. What a large copy held by then is partly counted while the command runs."""

    def __init__(self, rules: DiskRules, user: int | None) -> None:
        self._limit = rules["max_bytes"]
        self._disks = [_Disk(folder) for folder in {os.stat(each).st_dev: each for each in rules["folders"]}.values()]
        self._footprint = Footprint(rules["folders"], user)
        self._added = self._fallen = 0
        self._counting = _thread.allocate_lock()
        self._at_start = size(os.fstat(0))  # The standard input is a deleted file.
        self._uncounted = self._footprint.entries()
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
        may_be_over = self._added + self._fallen > self._limit and waited > self._count_seconds
        is_due = waited > max(_COUNT_PAUSE, self._count_seconds * _COUNT_SHARE)
        return self._verdict() if may_be_over or is_due else None

    def check_after_end(self) -> bytes | None:
        if self._is_nearly_full():
            return DISK_FULL
        may_be_over = self._added + self._fallen > self._limit // 2
        return self._verdict() if may_be_over or self._count_seconds < _QUICK_COUNT_SECONDS else None

    @property
    def pause(self) -> float:
        """How long the next check can wait."""
        room = min(self._limit - self._added - self._fallen, *(disk.free - disk.reserved for disk in self._disks))
        return min(max(room / _FASTEST_BYTES_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _is_nearly_full(self) -> bool:
        self._fallen += sum(disk.fall() for disk in self._disks)
        return any(disk.is_nearly_full for disk in self._disks)

    def _verdict(self) -> bytes | None:
        # A folder that is moved during a count may be counted twice, so a second count must agree.
        with self._counting:
            for _ in range(2):
                if not self._count():
                    return DISK_FULL
                if self._added <= self._limit and not self._may_hide_too_much():
                    return None
        return OVER_DISK_LIMIT

    def _may_hide_too_much(self) -> bool:
        """Where something cannot be measured, all that the disks have lost is taken to be the command's."""
        return self._footprint.incomplete and sum(disk.free_at_start - disk.free for disk in self._disks) > self._limit

    def _count(self) -> bool:
        """False when a disk became nearly full meanwhile."""
        for number, found in enumerate(self._uncounted):
            self._at_start += size(found) if found.st_ctime < self._started else 0
            if not number % _FILES_BETWEEN_READINGS and self._is_nearly_full():
                return False
        began, fallen, self._footprint.incomplete = time.monotonic(), self._fallen, False
        total = self._footprint.open_bytes()
        for number, found in enumerate(self._footprint.entries()):
            total += size(found)
            if not number % _FILES_BETWEEN_READINGS and self._is_nearly_full():
                return False
        self._added, self._counted_at = total - self._at_start, time.monotonic()
        self._fallen -= fallen
        self._count_seconds = self._counted_at - began
        return True
