"""Finds a command's processes. Orphans become the launcher's children, so they are exactly its descendants."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

PARENT, GROUP, THREADS, MEMORY = 1, 2, 17, 20


def status(pid: int, field: int) -> int | None:
    """A field of /proc/PID/stat, counted from the state. None when there is no such process."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return int(file.read().rpartition(b")")[2].split()[field])
    except (OSError, IndexError):
        return None


def children() -> Iterator[int]:
    return (pid for pid in sorted(_all(), reverse=True) if status(pid, PARENT) == os.getpid())


def descendants() -> list[int]:
    by_parent: dict[int | None, list[int]] = {}
    for pid in _all():
        by_parent.setdefault(status(pid, PARENT), []).append(pid)
    found = by_parent.pop(os.getpid(), [])
    for pid in found:
        found.extend(by_parent.pop(pid, []))
    return found


def is_descendant(pid: int) -> bool:
    parent = status(pid, PARENT)
    while parent and parent != os.getpid():
        parent = status(parent, PARENT)
    return bool(parent)


def _all() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]
