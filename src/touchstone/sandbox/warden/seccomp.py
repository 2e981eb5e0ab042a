"""Closes the doors that Landlock leaves open: kernel keyrings, and some kinds of socket."""

import ctypes
import errno
import os
import struct

from touchstone.sandbox.warden import kernel

# The audit architecture; socket; then add_key, request_key, keyctl and io_uring_setup.
_ARCHITECTURES = {
    "x86_64": (0xC000003E, 41, (248, 249, 250, 425)),
    "aarch64": (0xC00000B7, 198, (217, 218, 219, 425)),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FAMILY, _TYPE, _PROTOCOL = 0, 4, 16, 24, 32
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000
_FILTER_MODE = 2

Instruction = tuple[int, int, int, int]


def restrict(*, unix_sockets: bool, tcp_only: bool) -> None:
    machine = os.uname().machine
    if machine not in _ARCHITECTURES:
        raise OSError(errno.ENOTSUP, f"no system call filter for {machine}")
    architecture, socket_call, refused_calls = _ARCHITECTURES[machine]
    absent, denied = _ERRNO | errno.ENOSYS, _ERRNO | errno.EACCES
    program = [_load(_ARCHITECTURE), *_unless(architecture, absent), _load(_NUMBER)]
    program += [(_IF_AT_LEAST, 0, 1, _X32_CALLS), _answer(absent)]
    for number in refused_calls:
        program += _when(number, absent)
    program += [*_unless(socket_call, _ALLOW), _load(_FAMILY)]
    program += _when(kernel.AF_UNIX, _ALLOW if unix_sockets else denied)
    program += _when(kernel.AF_NETLINK, _ALLOW)
    program += [(_IF_EQUAL, 2, 0, kernel.AF_INET), *_unless(kernel.AF_INET6, denied)]
    if tcp_only:
        program += [_load(_TYPE), (_AND, 0, 0, 0xF), *_unless(kernel.SOCK_STREAM, denied), _load(_PROTOCOL)]
        program += [*_when(0, _ALLOW), *_unless(kernel.IPPROTO_TCP, denied)]
    program.append(_answer(_ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    kernel.prctl(kernel.PR_SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(program), ctypes.addressof(code)))


def _load(offset: int) -> Instruction:
    return _LOAD, 0, 0, offset


def _answer(action: int) -> Instruction:
    return _RETURN, 0, 0, action


def _when(value: int, action: int) -> list[Instruction]:
    return [(_IF_EQUAL, 0, 1, value), _answer(action)]


def _unless(value: int, action: int) -> list[Instruction]:
    return [(_IF_EQUAL, 1, 0, value), _answer(action)]
