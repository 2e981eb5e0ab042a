"""Connects a command's Unix sockets, but only to its own servers, where Landlock cannot tell them from the user's."""

from __future__ import annotations

import _socket
import errno
import os
import struct

from touchstone.sandbox.launcher import kernel
from touchstone.sandbox.launcher.calls import Call, refusal

_OPENAT2, _IN_ROOT, _NO_MAGIC_LINKS = 437, 0x10, 0x02
_SO_NETNS_COOKIE = 71
_NAME_BYTES = 110


def connect(call: Call, handle: int, address: bytes, folders: tuple[str, ...]) -> None:
    """Connects `handle`, the launcher's copy of the caller's socket. The server is held open from check to use."""
    name = address[2:]
    if name.startswith(b"\0"):
        server = _own_abstract(address, handle)
    else:
        server = _own_file(call, name.partition(b"\0")[0], folders)
        address = address[:2] + b"/proc/self/fd/%d\0" % server
    try:
        kernel.call("connect", handle, address, len(address))
    finally:
        os.close(server)


def _own_file(call: Call, path: bytes, folders: tuple[str, ...]) -> int:
    """Opens `path` as the caller would, whose root may not be the launcher's."""
    caller = b"/proc/%d/" % call.thread
    root = os.open(caller + b"root", os.O_PATH)
    try:
        how = struct.pack("QQQ", os.O_PATH, 0, _IN_ROOT | _NO_MAGIC_LINKS)
        server = kernel.call("syscall", _OPENAT2, root, os.path.join(os.readlink(caller + b"cwd"), path), how, len(how))
    finally:
        os.close(root)
    # What is shared from the machine's /tmp lies inside the command's /tmp, on a read-only mount.
    if os.readlink(f"/proc/self/fd/{server}").startswith(folders) and not os.fstatvfs(server).f_flag & os.ST_RDONLY:
        return server
    os.close(server)
    raise refusal(errno.EACCES)


def _own_abstract(address: bytes, client: int) -> int:
    """A copy of the command's socket that has this name. Each network and each type of socket has its own names."""
    wanted = (address, _name_space(client))
    for pid in kernel.descendants():
        for number in _sockets_of(pid):
            try:
                server = kernel.copy_descriptor(pid, number)
            except OSError:
                continue
            try:
                if _is_listening(server) and (kernel.socket_name(server, _NAME_BYTES), _name_space(server)) == wanted:
                    return server
            except OSError:
                pass
            os.close(server)
    raise refusal(errno.ECONNREFUSED)


def _is_listening(handle: int) -> bool:
    """An accepted socket has its server's name too, and keeps it after the name has passed to another."""
    return any(kernel.socket_option(handle, _socket.SO_ACCEPTCONN, 4))


def _name_space(handle: int) -> tuple[bytes, bytes]:
    return kernel.socket_option(handle, _SO_NETNS_COOKIE, 8), kernel.socket_option(handle, _socket.SO_TYPE, 4)


def _sockets_of(pid: int) -> list[int]:
    return [number for number, target in kernel.descriptors(pid) if target.startswith("socket:")]
