"""Gives a command its own loopback, shared memory and terminals."""

import os
import struct

from touchstone.sandbox.warden import kernel

PRIVATE_DEVICES = ("/dev/shm", "/dev/pts", "/dev/ptmx")
_MOUNT, _IPC, _USER, _NETWORK = 0x00020000, 0x08000000, 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def enter(*, online: bool) -> None:
    user, group = os.getuid(), os.getgid()
    kernel.call("unshare", _USER | _MOUNT | _IPC | (0 if online else _NETWORK))
    for name, setting in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(setting)
    kernel.call("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, None)
    kernel.call("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=0666")
    if not online:
        control = kernel.call("socket", kernel.AF_INET, kernel.SOCK_STREAM, 0)
        kernel.call("ioctl", control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        os.close(control)
