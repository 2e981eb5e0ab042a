"""Answers the system calls that a command's seccomp filter passes to the launcher."""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import struct

from touchstone.sandbox.launcher import calls, devices, kernel, landlock, seccomp, unix_sockets
from touchstone.sandbox.launcher.calls import Call, refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from touchstone.sandbox.launcher.request import LandlockRules

# Addresses are compared as IPv6. One of all zeros also means this machine.
_IPV4 = bytes(10) + b"\xff\xff"
_BROKER = _IPV4 + bytes([127, 0, 0, 1])
_LOCAL = (_IPV4 + bytes([127]), _IPV4 + bytes(4), bytes(15) + b"\1", bytes(16))
_ADDRESS_BYTES = 128
_SO_BINDTODEVICE = 25
_LISTENING = "0A"
# The launcher does not learn when a socket is closed unused, so it keeps only the newest.
_MOST_HELD = 256


class Supervisor:
    """Create it before the fork. Then the command's process calls `send_to_launcher`, and the launcher `start`."""

    def __init__(self, rules: LandlockRules, *, has_two_users: bool) -> None:
        self._rules, self._has_two_users = rules, has_two_users
        self._sockets = None if rules["view"] or rules["online"] else Sockets(rules)
        self._devices = None if rules["view"] else devices.Devices(rules["shared_memory"])
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in rules["writable"])
        self._can_copy = kernel.can_copy_descriptors()
        self._launcher_end, self._command_end = _socket.socketpair()

    def send_to_launcher(self, listener: int) -> None:
        self._command_end.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
        os.close(listener)

    def start(self) -> None:
        self._command_end.close()
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        # This thread acts for the command, so it may have no more privileges than the command has.
        (kernel.keep_only_change_of_user if self._has_two_users else kernel.drop_privileges)()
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
        if self._has_two_users:
            caller = os.stat(f"/proc/{call.thread}")
            kernel.access_files_as(caller.st_uid, caller.st_gid)
        if name == "connect":
            self._connect(call)
        elif self._sockets and name == "socket":
            self._sockets.create(call)
        elif self._sockets and name in ("bind", "listen"):
            self._sockets.bind_or_listen(call)
        elif self._devices and name in devices.CALLS:
            self._devices.answer(name, call)
        elif name in seccomp.ATTRIBUTE_CALLS:
            calls.change_attributes(name, call, self._folders)
        else:
            _require_own(call.integer(0))
            call.proceed()

    def _connect(self, call: Call) -> None:
        address = call.memory(1, min(max(call.integer(2), 0), _ADDRESS_BYTES))
        checks_unix = self._rules["unix_sockets"] == "launcher"
        if self._sockets and self._sockets.connect(call, address):
            return
        if checks_unix and (not self._sockets or _family(address) == kernel.AF_UNIX):
            _thread.start_new_thread(self._connect_copy, (call, address))
        elif checks_unix or self._rules["abi"] < landlock.NETWORK_ABI:
            raise refusal(errno.EACCES)
        else:
            # What is left is not TCP. Were a TCP socket swapped in, Landlock would refuse it.
            call.proceed()

    def _connect_copy(self, call: Call, address: bytes) -> None:
        """Connects the launcher's copy of the socket: if the call proceeded, the caller could swap the address."""
        try:
            handle = call.copy_descriptor(0) if self._can_copy else _replace_unix_socket(call)
            try:
                if _family(address) == kernel.AF_UNIX:
                    unix_sockets.connect(call, handle, address, self._folders)
                else:
                    kernel.call("connect", handle, address, len(address))
            finally:
                os.close(handle)
        except (OSError, IndexError) as error:
            call.finish(getattr(error, "errno", None) or errno.EIO)
        else:
            call.finish()


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _replace_unix_socket(call: Call) -> int:
    """Gives the caller a new socket in place of its own, and returns the launcher's copy."""
    flags = call.descriptor_flags(0)
    made = _socket.socket(kernel.AF_UNIX, kernel.SOCK_STREAM | flags & os.O_NONBLOCK)
    call.replace(call.integer(0), made.fileno(), flags)
    return made.detach()


def _require_own(target: int) -> None:
    """A command may signal or limit only its own processes. Zero is its group, and a negative number another group."""
    if target > 0 and not kernel.is_descendant(target):
        raise refusal(errno.EPERM if os.path.exists(f"/proc/{target}") else errno.ESRCH)
    if target == -1:
        raise refusal(errno.EPERM)
    # A group lies within one session, and the command's sessions hold no other process.
    if target < 0 and all(kernel.process_stat(pid, kernel.GROUP) != -target for pid in kernel.descendants()):
        raise refusal(errno.ESRCH)


class Sockets:
    """Makes and connects the TCP sockets of an offline command that shares the machine's network.

    Landlock's rules name ports, not addresses, and before Linux 6.7 there are none. So the launcher makes each
    socket, ties it to the loopback device, and connects it only to the broker or to the command's own servers.
    It keeps its copy, by inode, only until the socket is connected, bound or listening, so that `close` works.
    """

    def __init__(self, rules: LandlockRules) -> None:
        self._rules = rules
        self._held: dict[int, _socket.socket] = {}
        self._released: set[int] = set()
        self._connected: set[int] = set()

    def create(self, call: Call) -> None:
        made = self._new(call.integer(0), call.integer(1))
        self._held[os.fstat(made.fileno()).st_ino] = made
        call.finish_with(made.fileno(), call.integer(1))
        if len(self._held) > _MOST_HELD:
            self._release(next(iter(self._held)))

    def bind_or_listen(self, call: Call) -> None:
        self._release(_inode(call))
        call.proceed()

    def connect(self, call: Call, address: bytes) -> bool:
        """Takes the call if it is for a TCP socket that the launcher made, and says whether it did."""
        inode, family = _inode(call), _family(address)
        if inode in self._connected:
            raise refusal(errno.EISCONN)
        if family not in (kernel.AF_INET, kernel.AF_INET6):
            return False
        host, port = _IPV4 + address[4:8] if family == kernel.AF_INET else address[8:24], int.from_bytes(address[2:4])
        port = self._rules["redirects"].get(port, port)
        self._check(inode, host, port)
        if inode not in self._held and inode not in self._released:
            return False
        address = address[:2] + port.to_bytes(2) + address[4:]
        _thread.start_new_thread(self._connect, (call, self._take(call, inode, family), address))
        return True

    def _check(self, inode: int, host: bytes, port: int) -> None:
        if host == _BROKER and port == self._rules["port"]:
            return
        is_local = host.startswith(_LOCAL)
        if not (is_local and (listeners := set(_listeners(port))) and listeners <= self._released):
            self._release(inode)
            raise refusal(errno.ECONNREFUSED if is_local else errno.ENETUNREACH)

    def _take(self, call: Call, inode: int, family: int) -> _socket.socket:
        """The launcher's copy of the caller's socket. If it holds none, it gives the caller a new socket."""
        if inode in self._held:
            return self._held.pop(inode)
        flags = call.descriptor_flags(0)
        made = self._new(family, flags)
        call.replace(call.integer(0), made.fileno(), flags)
        return made

    def _connect(self, call: Call, socket: _socket.socket, address: bytes) -> None:
        inode, result = os.fstat(socket.fileno()).st_ino, 0
        try:
            kernel.call("connect", socket.fileno(), address, len(address))
        except OSError as error:
            result = error.errno or errno.EIO
        socket.close()
        (self._connected if result in (0, errno.EINPROGRESS) else self._released).add(inode)
        call.finish(result)

    def _new(self, family: int, flags: int) -> _socket.socket:
        made = _socket.socket(family, kernel.SOCK_STREAM | flags & os.O_NONBLOCK)
        # Undoing this takes a capability, so no packet of this socket can leave the machine or arrive from another.
        made.setsockopt(_socket.SOL_SOCKET, _SO_BINDTODEVICE, b"lo")
        return made

    def _release(self, inode: int) -> None:
        if inode in self._held:
            self._held.pop(inode).close()
            self._released.add(inode)


def _inode(call: Call) -> int:
    try:
        return os.stat(f"/proc/{call.thread}/fd/{call.integer(0)}").st_ino
    except FileNotFoundError:
        raise refusal(errno.EBADF) from None


def _listeners(port: int) -> Iterator[int]:
    """Every socket that listens on `port`, at any address. The kernel lists listeners first."""
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as rows:
            next(rows)
            for fields in map(str.split, rows):
                if fields[3] != _LISTENING:
                    break
                if fields[1].endswith(f":{port:04X}"):
                    yield int(fields[9])
