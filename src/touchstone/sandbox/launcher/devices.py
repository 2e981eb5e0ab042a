"""Gives a command without namespaces shared memory and terminals of its own.

Landlock closes the machine's /dev/shm and /dev/pts, which the user's programs use. The launcher opens files there on
the command's behalf. Every other call proceeds, and Landlock judges it as usual.
"""

from __future__ import annotations

import errno
import os

from touchstone.sandbox.launcher import kernel
from touchstone.sandbox.launcher.calls import Call, refusal

_SHARED_MEMORY, _TERMINALS = b"/dev/shm/", b"/dev/pts/"
_KEPT_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_NONBLOCK
# Which arguments are paths. The flags and the mode of `open` follow its path.
_PATHS = {"open": (0,), "openat": (1,), "link": (0, 1), "linkat": (1, 3), "unlink": (0,), "unlinkat": (1,)}
CALLS = tuple(_PATHS)


class Devices:
    def __init__(self, shared_memory: str) -> None:
        os.makedirs(shared_memory, 0o700, exist_ok=True)
        self._folder = os.open(shared_memory, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)

    def answer(self, name: str, call: Call) -> None:
        try:
            paths = [call.path(index) for index in _PATHS[name]]
        except OSError:
            paths = [b""]
        names, after = [_name_in(_SHARED_MEMORY, path) for path in paths], _PATHS[name][-1] + 1
        if name.startswith("open") and (number := _name_in(_TERMINALS, paths[0])).isdigit():
            _give(call, _open_terminal(number, call.integer(after)), call.integer(after))
        elif not all(names):
            call.proceed()
        elif name.startswith("open"):
            flags, mode = call.integer(after), call.integer(after + 1) & 0o777
            _give(call, os.open(names[0], flags & _KEPT_FLAGS | os.O_NOFOLLOW, mode, dir_fd=self._folder), flags)
        elif name.startswith("link"):
            os.link(names[0], names[1], src_dir_fd=self._folder, dst_dir_fd=self._folder, follow_symlinks=False)
            call.finish()
        else:
            os.unlink(names[0], dir_fd=self._folder)
            call.finish()


def _name_in(folder: bytes, path: bytes) -> bytes:
    """The file's name, if it is directly in the folder."""
    name = path.removeprefix(folder) if path.startswith(folder) else b""
    return b"" if b"/" in name or name in (b".", b"..") else name


def _give(call: Call, handle: int, flags: int) -> None:
    try:
        call.finish_with(handle, flags)
    finally:
        os.close(handle)


def _open_terminal(number: bytes, flags: int) -> int:
    if _has_terminal(number):
        handle = os.open(_TERMINALS + number, flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY)
        # The number may have passed to another terminal since the check. It cannot while this one is open.
        if _has_terminal(number):
            return handle
        os.close(handle)
    raise refusal(errno.EACCES)


def _has_terminal(number: bytes) -> bool:
    """Whether the command holds the terminal's master side, which only its maker gets."""
    for pid in kernel.descendants():
        for master in (each for each, target in kernel.descriptors(pid) if target.endswith("/ptmx")):
            try:
                with open(f"/proc/{pid}/fdinfo/{master}", "rb") as details:
                    if b"tty-index:\t%s\n" % number in details:
                        return True
            except OSError:
                pass
    return False
