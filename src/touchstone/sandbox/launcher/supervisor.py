"""Answers the system calls that a command's seccomp filter passes to the launcher."""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import struct

from touchstone.sandbox.launcher import attributes, kernel, processes, seccomp
from touchstone.sandbox.launcher.calls import Call, refusal
from touchstone.sandbox.launcher.sockets import Sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.launch_request import LandlockRules


class Supervisor:
    """Made before the fork. The command's side calls `offer`, and the launcher's `start`."""

    def __init__(self, rules: LandlockRules) -> None:
        self._sockets = Sockets(rules)
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in rules["writable"])
        self._launcher_end, self._command_end = _socket.socketpair()

    def offer(self, listener: int) -> None:
        self._command_end.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
        os.close(listener)

    def start(self) -> None:
        self._command_end.close()
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        # This thread acts for the command, so it may have no more privileges than the command has.
        kernel.drop_privileges()
        for _, _, content in self._launcher_end.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            (listener,) = struct.unpack("i", content)
            names = {number: name for name, number in seccomp.numbers().items()}
            while True:
                try:
                    call = Call(listener)
                except (FileNotFoundError, InterruptedError):
                    continue  # The caller was interrupted.
                try:
                    self._answer(names[call.number], call)
                except OSError as error:
                    call.finish(error.errno or errno.EIO)
                except (RuntimeError, IndexError):
                    call.finish(errno.EAGAIN)  # No thread could be started, or the caller has gone.

    def _answer(self, name: str, call: Call) -> None:
        if name == "socket":
            self._sockets.create(call)
        elif name == "connect":
            self._sockets.connect(call)
        elif name in ("bind", "listen"):
            self._sockets.bind_or_listen(call)
        elif name in seccomp.ATTRIBUTE_CALLS:
            attributes.change(name, call, self._folders)
        else:
            _require_own(call.integer(0))
            call.proceed()


def _require_own(target: int) -> None:
    """A command may signal or limit only its own processes. Zero is its group, and a negative number another group."""
    if target > 0 and not processes.is_descendant(target):
        raise refusal(errno.EPERM if os.path.exists(f"/proc/{target}") else errno.ESRCH)
    if target == -1:
        raise refusal(errno.EPERM)
    # A group lies within one session, and the command's sessions hold no other process.
    if target < 0 and all(processes.status(pid, processes.GROUP) != -target for pid in processes.descendants()):
        raise refusal(errno.ESRCH)
