"""Measures the disk space of a command's folders, and of the files that its processes hold open."""

from __future__ import annotations

import os
import stat
import sys

from touchstone.sandbox.launcher import kernel, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_BLOCK_BYTES = 512
_DELETED = " (deleted)"


def size(found: os.stat_result) -> int:
    """Holes in a file take no space, and an empty file takes some."""
    return max(found.st_blocks, 1) * _BLOCK_BYTES


class Footprint:
    """Sets `incomplete` when it meets something that it cannot measure."""

    def __init__(self, folders: list[str], user: int | None) -> None:
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        self._user = user
        self._elsewhere: dict[tuple[int, int], tuple[int, int]] = {}
        self.incomplete = False

    def entries(self) -> Iterator[os.stat_result]:
        """Everything in the folders. A file with several names comes once."""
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
        """Deleted files that are still open, and what files outside the folders grew by while seen open for writing."""
        if sys.platform != "linux":
            return 0
        deleted: dict[tuple[int, int], int] = {}
        self._look_as(self._user)
        try:
            for pid in processes.descendants():
                self._add_files_of(pid, deleted)
        finally:
            self._look_as(os.getuid())
        grown = (max(last - first, 0) for file, (first, last) in self._elsewhere.items() if file not in deleted)
        return sum(deleted.values()) + sum(grown)

    def _look_as(self, user: int | None) -> None:
        """In a container, root lacks the capability to see another user's open files. This affects one thread."""
        if self._user is not None:
            kernel.call("setfsgid", user)
            kernel.call("setfsuid", user)

    def _add_files_of(self, pid: int, deleted: dict[tuple[int, int], int]) -> None:
        if not processes.status(pid, processes.MEMORY):
            # It is ending, unless only its first thread has ended.
            self.incomplete |= (processes.status(pid, processes.THREADS) or 0) > 1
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
        # A mapping keeps a deleted file too, but does not tell its size.
        measured = {inode for _, inode in deleted}
        self.incomplete |= any(row[5].startswith(self._folders) and int(row[4]) not in measured for row in mapped)

    def _add_file(self, link: str, deleted: dict[tuple[int, int], int]) -> None:
        try:
            found, path, written = os.stat(link), os.readlink(link), os.lstat(link).st_mode & stat.S_IWUSR
        except FileNotFoundError:
            return
        if not stat.S_ISREG(found.st_mode) or path.startswith("/memfd:"):
            return
        file, inside = (found.st_dev, found.st_ino), path.startswith(self._folders)
        if not found.st_nlink and (inside or written):
            deleted[file] = size(found)
        elif written and not inside:
            self._elsewhere[file] = (self._elsewhere.get(file, (size(found),))[0], size(found))
