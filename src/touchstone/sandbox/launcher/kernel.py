"""Linux calls that Python 3.11 does not wrap, and facts about processes from /proc."""

from __future__ import annotations

import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
AF_UNIX, AF_INET, AF_INET6, AF_NETLINK = 1, 2, 10, 16
SOCK_STREAM, IPPROTO_TCP = 1, 6
_CAPABILITY_VERSION_3 = 0x20080522
# Fields for `process_stat`.
PARENT, GROUP, THREADS, MEMORY = 1, 2, 17, 20


def call(function: str, *args: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, value: int, data: int | bytes = 0) -> None:
    call("prctl", option, value, data, 0, 0)


def drop_privileges() -> None:
    """Give up every capability for good, so that even uid 0 is an ordinary user."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", bytes((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)), bytes(24))


def exit_code_of(child: int) -> int:
    """Waits for `child`, reaping any process that ends first. Death by a signal gives 128 plus its number."""
    while True:
        ended, status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def process_stat(pid: int, field: int) -> int | None:
    """A field of /proc/PID/stat, counted from the state. None when there is no such process."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return int(file.read().rpartition(b")")[2].split()[field])
    except (OSError, IndexError):
        return None


def children() -> Iterator[int]:
    return (pid for pid in sorted(_all_pids(), reverse=True) if process_stat(pid, PARENT) == os.getpid())


def descendants() -> list[int]:
    """The command's processes. Its orphans become the launcher's children, so they are included."""
    by_parent: dict[int | None, list[int]] = {}
    for pid in _all_pids():
        by_parent.setdefault(process_stat(pid, PARENT), []).append(pid)
    found = by_parent.pop(os.getpid(), [])
    for pid in found:
        found.extend(by_parent.pop(pid, []))
    return found


def is_descendant(pid: int) -> bool:
    parent = process_stat(pid, PARENT)
    while parent and parent != os.getpid():
        parent = process_stat(parent, PARENT)
    return bool(parent)


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]
