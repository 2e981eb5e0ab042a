"""A system call that seccomp has paused until the launcher answers it."""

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


class Call:
    """Another thread of the caller can change its memory and its descriptors at any time.

    So the launcher checks a copy of an argument and acts on that copy. It uses `proceed` only where the decision
    rests on the call's numbers alone, or where the kernel refuses whatever the caller could swap in.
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
