"""Gives a command its own loopback, shared memory and terminals, and relays one port to the runner."""

import contextlib
import fcntl
import os
import socket
import struct
import threading
from pathlib import Path

from touchstone.sandbox.warden import kernel

PRIVATE_DEVICES = ("/dev/shm", "/dev/pts", "/dev/ptmx")
_MOUNT, _IPC, _USER, _NETWORK = 0x00020000, 0x08000000, 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def enter(*, online: bool) -> None:
    user, group = os.getuid(), os.getgid()
    kernel.call("unshare", _USER | _MOUNT | _IPC | (0 if online else _NETWORK))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    kernel.call("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, None)
    kernel.call("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=0666")
    if not online:
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def offer_port(port: int, to_warden: socket.socket) -> None:
    """Listen inside the namespace, and hand the socket to the warden, which is outside."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        socket.send_fds(to_warden, [b"!"], [listener.fileno()])


def relay_port(port: int, from_command: socket.socket) -> None:
    for handle in socket.recv_fds(from_command, 1, 1)[1]:
        listener = socket.socket(fileno=handle)
        while True:
            threading.Thread(target=_join, args=(listener.accept()[0], port), daemon=True).start()


def _join(inside: socket.socket, port: int) -> None:
    with inside, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as outside:
        threading.Thread(target=_copy, args=(inside, outside), daemon=True).start()
        _copy(outside, inside)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
