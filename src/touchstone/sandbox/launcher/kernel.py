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
_CAP_DAC_OVERRIDE, _CAP_SETGID, _CAP_SETUID = 1, 6, 7
_PR_SET_SECUREBITS, _KEEP_ON_CHANGE_OF_USER = 28, 4
_PR_CAP_AMBIENT, _AMBIENT_RAISE = 47, 2
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_SOL_SOCKET = 1
_YAMA, _YAMA_FORBIDS_ALL = "/proc/sys/kernel/yama/ptrace_scope", 3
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
    _set_capabilities(0)


def keep_only_change_of_user() -> None:
    """Give up every capability but those that `become` and `access_files_as` need. `drop_privileges` ends those."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    prctl(_PR_SET_SECUREBITS, _KEEP_ON_CHANGE_OF_USER)
    _set_capabilities(1 << _CAP_DAC_OVERRIDE | 1 << _CAP_SETGID | 1 << _CAP_SETUID)


def become(user: int) -> None:
    """Change from root to `user`, still able to pass through root's folders. Landlock's rules stay as they are."""
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    _set_capabilities(1 << _CAP_DAC_OVERRIDE, inheritable=1 << _CAP_DAC_OVERRIDE)
    prctl(_PR_CAP_AMBIENT, _AMBIENT_RAISE, _CAP_DAC_OVERRIDE)


def access_files_as(user: int, group: int) -> None:
    """Applies to the calling thread only."""
    call("setfsgid", group)
    call("setfsuid", user)


def _set_capabilities(kept: int, inheritable: int = 0) -> None:
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)(kept, kept, inheritable)
    call("capset", bytes(header), bytes(sets))


def copy_descriptor(pid: int, number: int) -> int:
    process = call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        return call("syscall", _PIDFD_GETFD, process, number, 0)
    finally:
        os.close(process)


def can_copy_descriptors() -> bool:
    """A container's default seccomp profile forbids it, and so does Yama's strictest setting."""
    try:
        os.close(copy_descriptor(os.getpid(), 0))
        if not os.path.exists(_YAMA):
            return True
        with open(_YAMA, "rb") as setting:
            return int(setting.read()) < _YAMA_FORBIDS_ALL
    except OSError:
        return False


def socket_name(handle: int, size: int) -> bytes:
    return _socket_value("getsockname", size, handle)


def socket_option(handle: int, option: int, size: int) -> bytes:
    return _socket_value("getsockopt", size, handle, _SOL_SOCKET, option)


def _socket_value(function: str, size: int, *args: int) -> bytes:
    value, length = ctypes.create_string_buffer(size), ctypes.c_uint32(size)
    call(function, *args, ctypes.addressof(value), ctypes.addressof(length))
    return value.raw[: length.value]


def descriptors(pid: int) -> Iterator[tuple[int, str]]:
    """The number and the target of each descriptor that a process has open."""
    try:
        numbers = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return
    for number in numbers:
        try:
            yield int(number), os.readlink(f"/proc/{pid}/fd/{number}")
        except OSError:
            pass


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
