"""Gives a command its own processes, loopback, shared memory and terminals, and its own view of the files."""

from __future__ import annotations

import os
import struct

from touchstone.sandbox.launcher import TMP, kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.request import View

PRIVATE_DEVICES = ("/dev/shm", "/dev/pts")
_MOUNT, _IPC, _USER, _PROCESSES, _NETWORK = 0x00020000, 0x08000000, 0x10000000, 0x20000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_MOUNT_SETATTR, _CURRENT_FOLDER, _WITH_SUBMOUNTS, _READ_ONLY = 442, -100, 0x8000, 1
_NO_PROGRAMS_OR_DEVICES, _BIND, _RECURSIVE, _PRIVATE = 0xE, 0x1000, 0x4000, 0x40000
_UNBINDABLE, _DETACH = 0x20000, 2
_SIGKILL = 9
# Tests of connection timeouts use these addresses, and expect silence rather than "network is unreachable".
_NEVER_ANSWER = (((10, 255, 255, 0), 24), ((192, 0, 2, 0), 24), ((198, 51, 100, 0), 24), ((203, 0, 113, 0), 24))
_RAW, _NEW_ROUTE, _CREATE = 3, 24, 0x401
_MAIN_TABLE, _STATIC, _LINK_SCOPE, _UNICAST, _DESTINATION, _DEVICE, _LOOPBACK_INDEX = 254, 4, 253, 1, 1, 4, 1


def enter(view: View, shared_memory_bytes: int, *, online: bool) -> None:
    """Enters new namespaces, and returns in their second process. The calling process waits, and exits with it."""
    maps = {"uid_map": f"{view['user']} {os.getuid()} 1", "gid_map": f"{view['group']} {os.getgid()} 1"}
    kernel.call("unshare", _USER | _MOUNT | _IPC | _PROCESSES | (0 if online else _NETWORK))
    for name, setting in {"setgroups": "deny", **maps}.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(setting)
    _continue_in_child()
    kernel.call("mount", b"proc", b"/proc", b"proc", _NO_PROGRAMS_OR_DEVICES, None)
    _change_root(view)
    kernel.call("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, b"size=%d" % min(shared_memory_bytes, _memory() // 2))
    kernel.call("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=0666")
    if not online:
        _set_up_loopback()
    # The first process of a namespace must reap orphans and ignores most signals, so the command is not that one.
    _continue_in_child()
    os.setsid()


def _set_up_loopback() -> None:
    control = kernel.call("socket", kernel.AF_INET, kernel.SOCK_STREAM, 0)
    kernel.call("ioctl", control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.close(control)
    # The kernel drops packets that are routed to the loopback device, for addresses that it does not have.
    routes = kernel.call("socket", kernel.AF_NETLINK, _RAW, 0)
    for network, bits in _NEVER_ANSWER:
        route = struct.pack("8BI", kernel.AF_INET, bits, 0, 0, _MAIN_TABLE, _STATIC, _LINK_SCOPE, _UNICAST, 0)
        route += struct.pack("HH4BHHI", 8, _DESTINATION, *network, 8, _DEVICE, _LOOPBACK_INDEX)
        os.write(routes, struct.pack("IHHII", 16 + len(route), _NEW_ROUTE, _CREATE, 0, 0) + route)
    os.close(routes)


def _continue_in_child() -> None:
    kernel.prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
    if child := os.fork():
        os._exit(kernel.exit_code_of(child))


def _change_root(view: View) -> None:
    """Builds the view and moves into it. Landlock has no rule for modes and times, so the rest is read-only."""
    root = view["root"]
    os.makedirs(root, exist_ok=True)
    _set_mount("/", _WITH_SUBMOUNTS, add=_READ_ONLY, propagation=_PRIVATE)
    _mount_empty(root)
    # It lies inside a writable folder, and must not be mounted again with it.
    _set_mount(root, 0, propagation=_UNBINDABLE)
    _show(view["tmp"], root + TMP, writable=True)
    made = [root, *_make_folders_in_tmp(view)]
    for path in view["read_only"]:
        _show(path, root + path)
    for path in view["writable"]:
        _show(path, root + path, writable=True)
    for path in view["protected"]:
        _show(path, root + path)
    for path, source in view["replaced"].items():
        _show(source, root + path)
    for path, text in view["links"].items():
        os.makedirs(os.path.dirname(root + path), exist_ok=True)
        os.symlink(text, root + path)
    for folder in made:
        _set_mount(folder, 0, add=_READ_ONLY, propagation=_PRIVATE)
    os.chdir(root)
    kernel.call("pivot_root", b".", b".")
    kernel.call("umount2", b".", _DETACH)
    os.chdir("/")


def _make_folders_in_tmp(view: View) -> list[str]:
    """Mounts an empty folder for each entry of the machine's /tmp that leads to something shared, and returns them."""
    paths = [*view["read_only"], *view["writable"], *view["links"]]
    made = []
    for top in {"/".join(path.split("/")[:3]) for path in paths if path.startswith(f"{TMP}/")}:
        place = view["root"] + top
        # An earlier command of the session may have left a link there.
        if os.path.islink(place):
            os.unlink(place)
        if top not in paths:
            os.makedirs(place, exist_ok=True)
            _mount_empty(place)
            made.append(place)
    return made


def _mount_empty(path: str) -> None:
    kernel.call("mount", b"tmpfs", os.fsencode(path), b"tmpfs", 0, b"mode=0755")


def _show(source: str, place: str, *, writable: bool = False) -> None:
    if os.path.isdir(source):
        os.makedirs(place, exist_ok=True)
    elif not os.path.exists(source):
        return
    elif not os.path.exists(place):
        os.makedirs(os.path.dirname(place), exist_ok=True)
        os.mknod(place)
    kernel.call("mount", os.fsencode(source), os.fsencode(place), None, _BIND | _RECURSIVE, None)
    if writable:
        _set_mount(place, 0, remove=_READ_ONLY)


def _set_mount(path: str, flags: int, *, add: int = 0, remove: int = 0, propagation: int = 0) -> None:
    change = struct.pack("QQQQ", add, remove, propagation, 0)
    kernel.call("syscall", _MOUNT_SETATTR, _CURRENT_FOLDER, os.fsencode(path), flags, change, len(change))


def _memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
