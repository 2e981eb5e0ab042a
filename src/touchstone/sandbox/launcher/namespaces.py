"""Gives a command its own processes, loopback, shared memory and terminals, and a read-only view of other files."""

from __future__ import annotations

import os
import struct

from touchstone.sandbox.launcher import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.request import LandlockRules

PRIVATE_DEVICES = ("/dev/shm", "/dev/pts", "/dev/ptmx")
_MOUNT, _IPC, _USER, _PROCESSES, _NETWORK = 0x00020000, 0x08000000, 0x10000000, 0x20000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_MOUNT_SETATTR, _CURRENT_FOLDER, _WITH_SUBMOUNTS, _READ_ONLY = 442, -100, 0x8000, 1
_NO_PROGRAMS_OR_DEVICES, _BIND, _RECURSIVE, _PRIVATE = 0xE, 0x1000, 0x4000, 0x40000
_SIGKILL = 9


def enter(rules: LandlockRules, shared_memory_bytes: int) -> None:
    """Enters new namespaces, and returns in their second process. The calling process waits, and exits with it."""
    user, group = os.getuid(), os.getgid()
    kernel.call("unshare", _USER | _MOUNT | _IPC | _PROCESSES | (0 if rules["online"] else _NETWORK))
    for name, setting in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(setting)
    _continue_in_child()
    kernel.call("mount", b"proc", b"/proc", b"proc", _NO_PROGRAMS_OR_DEVICES, None)
    _protect_files(rules)
    kernel.call("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, b"size=%d" % min(shared_memory_bytes, _memory() // 2))
    kernel.call("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=0666")
    if not rules["online"]:
        control = kernel.call("socket", kernel.AF_INET, kernel.SOCK_STREAM, 0)
        kernel.call("ioctl", control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        os.close(control)
    # The first process of a namespace must reap orphans and ignores most signals, so the command is not that one.
    _continue_in_child()
    os.setsid()


def _continue_in_child() -> None:
    kernel.prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
    if child := os.fork():
        os._exit(kernel.exit_code_of(child))


def _protect_files(rules: LandlockRules) -> None:
    """Mounts all but the writable folders read-only, since Landlock has no rule for modes and times.

    The writable folders share one mount, so that files can be renamed between them.
    """
    _set_mount("/", _WITH_SUBMOUNTS, add=_READ_ONLY, propagation=_PRIVATE)
    _bind(rules["scratch"])
    _set_mount(rules["scratch"], 0, remove=_READ_ONLY)
    for path in rules["not_writable"]:
        try:
            _bind(path)
            _set_mount(path, _WITH_SUBMOUNTS, add=_READ_ONLY)
        except FileNotFoundError:
            pass


def _bind(path: str) -> None:
    kernel.call("mount", os.fsencode(path), os.fsencode(path), None, _BIND | _RECURSIVE, None)


def _set_mount(path: str, flags: int, *, add: int = 0, remove: int = 0, propagation: int = 0) -> None:
    change = struct.pack("QQQQ", add, remove, propagation, 0)
    kernel.call("syscall", _MOUNT_SETATTR, _CURRENT_FOLDER, os.fsencode(path), flags, change, len(change))


def _memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
