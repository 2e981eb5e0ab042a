"""Linux calls that Python 3.11 does not wrap."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
AF_UNIX, AF_INET, AF_INET6, AF_NETLINK = 1, 2, 10, 16
SOCK_STREAM, IPPROTO_TCP = 1, 6
_CAPABILITY_VERSION_3 = 0x20080522


def call(function: str, *args: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, value: int, data: int | bytes = 0) -> None:
    call("prctl", option, value, data, 0, 0)


def drop_privileges() -> None:
    """Give up every capability for good, so that even uid 0 is an ordinary user."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", bytes((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)), bytes(24))


def exit_code_of(child: int) -> int:
    """Wait for `child`, and reap any other process that ends first. A signal gives 128 and its number."""
    while True:
        ended, status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
