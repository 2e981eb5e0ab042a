"""Reads and answers a system call that seccomp has paused, and carries out those that change a file's attributes."""

import ctypes
import errno
import os
import struct

from touchstone.sandbox.launcher import kernel

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("QIIiIQ6Q")
_CONTINUE = 1
_AT_NUMBER, _AS_RESULT = 1, 2
_PATH_BYTES = 4096
_CURRENT_FOLDER, _NO_FOLLOW, _EMPTY_PATH = -100, 0x100, 0x1000
_TIMES_BYTES = 32
# Which argument is the descriptor, the path, the new value and the flags.
_ATTRIBUTE_ARGUMENTS = {
    "chmod": (None, 0, 1, None),
    "fchmod": (0, None, 1, None),
    "fchmodat": (0, 1, 2, None),
    "fchmodat2": (0, 1, 2, 3),
    "chown": (None, 0, 1, None),
    "lchown": (None, 0, 1, None),
    "fchown": (0, None, 1, None),
    "fchownat": (0, 1, 2, 4),
    "utimensat": (0, 1, 2, 3),
}


class Call:
    """A paused system call, whose memory and descriptors another thread of the caller can change at any time.

    So the launcher checks a copy of an argument and acts on that copy. It uses `proceed` only when the decision
    depends on the call's integers alone, or when the kernel would refuse whatever the caller could swap in.
    """

    def __init__(self, listener: int) -> None:
        """Waits for the next call."""
        request = ctypes.create_string_buffer(_REQUEST.size)
        kernel.call("ioctl", listener, _RECEIVE, ctypes.addressof(request))
        fields: tuple[int, ...] = _REQUEST.unpack(request.raw)
        self._listener, self._id = listener, fields[0]
        self.thread, self.number, self.arguments = fields[1], fields[3], fields[6:]

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, index: int, size: int) -> bytes:
        """Up to `size` bytes from where an argument points."""
        handle = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(handle, size, self.arguments[index])
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None
        finally:
            os.close(handle)

    def path(self, index: int) -> bytes:
        path, end, _ = self.memory(index, _PATH_BYTES).partition(b"\0")
        if not end:
            raise refusal(errno.ENAMETOOLONG)
        return path

    def copy_descriptor(self, index: int) -> int:
        with open(f"/proc/{self.thread}/status", "rb") as status:
            process = int(status.read().partition(b"\nTgid:")[2].split()[0])
        return kernel.copy_descriptor(process, self.integer(index))

    def descriptor_flags(self, index: int) -> int:
        with open(f"/proc/{self.thread}/fdinfo/{self.integer(index)}") as details:
            return int(details.read().partition("flags:")[2].split()[0], 8)

    def finish(self, error: int = 0) -> None:
        self._reply(error, 0)

    def proceed(self) -> None:
        """Let the kernel run the call."""
        self._reply(0, _CONTINUE)

    def finish_with(self, handle: int, flags: int) -> None:
        """The call returns a copy of the launcher's descriptor."""
        self._add(_AS_RESULT, handle, 0, flags)

    def replace(self, number: int, handle: int, flags: int) -> None:
        """The caller's descriptor `number` becomes a copy of the launcher's."""
        self._add(_AT_NUMBER, handle, number, flags)

    def _add(self, how: int, handle: int, number: int, flags: int) -> None:
        request = struct.pack("QIIII", self._id, how, handle, number, flags & os.O_CLOEXEC)
        kernel.call("ioctl", self._listener, _ADD_DESCRIPTOR, request)

    def _reply(self, error: int, flags: int) -> None:
        try:
            kernel.call("ioctl", self._listener, _SEND, struct.pack("QqiI", self._id, 0, -error, flags))
        except FileNotFoundError:
            pass  # The caller was killed.


def refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def change_attributes(name: str, call: Call, folders: tuple[str, ...]) -> None:
    """Changes a file's mode, owner or times, but only inside `folders`: real paths that end in a slash.

    Landlock has no rule for these calls. The launcher opens the file, checks where it is, and changes that open file.
    """
    handle, value = _open_target(name, call), _ATTRIBUTE_ARGUMENTS[name][2]
    try:
        file = f"/proc/self/fd/{handle}"
        place = os.readlink(file)
        # A pipe or a file in memory has no place on a disk.
        if place.startswith("/") and not f"{place}/".startswith((*folders, "/memfd:")):
            raise refusal(errno.EPERM)
        if "chmod" in name:
            os.chmod(file, call.integer(value) & 0o7777)
        elif "chown" in name:
            kernel.call("chown", file.encode(), call.integer(value), call.integer(value + 1))
        else:
            times = call.memory(value, _TIMES_BYTES).ljust(_TIMES_BYTES, b"\0") if call.arguments[value] else None
            kernel.call("utimensat", _CURRENT_FOLDER, file.encode(), times, 0)
    finally:
        os.close(handle)
    call.finish()


def _open_target(name: str, call: Call) -> int:
    descriptor_at, path_at, _, flags_at = _ATTRIBUTE_ARGUMENTS[name]
    descriptor = _CURRENT_FOLDER if descriptor_at is None else call.integer(descriptor_at)
    flags = _NO_FOLLOW if name == "lchown" else 0 if flags_at is None else call.integer(flags_at)
    caller = b"/proc/%d/" % call.thread
    start = caller + (b"cwd" if descriptor == _CURRENT_FOLDER else b"fd/%d" % descriptor)
    if path_at is None or (name == "utimensat" and not call.arguments[path_at]):
        return os.open(start, os.O_PATH)
    path = call.path(path_at)
    if not path:
        return os.open(start if flags & _EMPTY_PATH else path, os.O_PATH)
    for own, callers in ((b"/proc/self/", caller), (b"/proc/thread-self/", caller), (b"/dev/fd/", caller + b"fd/")):
        if path.startswith(own):
            path = callers + path.removeprefix(own)
    return os.open(os.path.join(start, path), os.O_PATH | (os.O_NOFOLLOW if flags & _NO_FOLLOW else 0))
