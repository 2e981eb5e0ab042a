"""Filters the system calls that Landlock does not cover. Some are refused, and some go to the launcher to decide."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from touchstone.sandbox.launcher import kernel, landlock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.request import LandlockRules

# Each machine's column in `_NUMBERS`, and its audit architecture.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_NUMBERS = {
    "add_key": (248, 217),
    "bind": (49, 200),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fcntl": (72, 25),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "open": (2, None),
    "openat": (257, 56),
    "pidfd_send_signal": (424, 424),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
ATTRIBUTE_CALLS = ("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchown", "fchownat", "utimensat")
_SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _ASK, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_ABSENT, _DENIED, _UNSUPPORTED = _ERRNO | errno.ENOSYS, _ERRNO | errno.EACCES, _ERRNO | errno.ENOTSUP
_X32_CALLS = 0x40000000
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_SOCKET_TYPE, _SOCK_SEQPACKET, _MSG_FASTOPEN = 0xF, 5, 0x20000000
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)
# These name a process that the kernel will signal when a descriptor is ready.
_SET_OWNER_BY_IOCTL, _SET_OWNER_BY_FCNTL = (0x8901, 0x8902), (8, 15)

Steps = list[tuple[int, int, int, int]]


def numbers() -> dict[str, int]:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise OSError(errno.ENOTSUP, f"no system call filter for {machine}")
    return {name: number for name, row in _NUMBERS.items() if (number := row[_MACHINES[machine][0]]) is not None}


def is_supervised(rules: LandlockRules) -> bool:
    return not rules["view"] or rules["unix_sockets"] == "launcher"


def restrict(rules: LandlockRules) -> int | None:
    """Installs the filter. If it passes calls to the launcher, returns the descriptor on which they arrive."""
    number = numbers()
    calls = _always(rules)
    if rules["unix_sockets"] == "launcher":
        calls["connect"] = _answer(_ASK)
    if not rules["view"]:
        calls |= _among_shared_files_and_processes(rules) | _among_shared_devices()
        if not rules["online"]:
            calls |= _on_a_shared_network()
    program = [_load(_ARCHITECTURE), *_unless(_MACHINES[os.uname().machine][1], _ABSENT), _load(_NUMBER)]
    program += [(_IF_AT_LEAST, 0, 1, _X32_CALLS), *_answer(_ABSENT)]
    for name, steps in calls.items():
        if name in number:
            program += _if(number[name], steps)
    program += _answer(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    flags = _NEW_LISTENER | _WAIT_KILLABLE if is_supervised(rules) else 0
    try:
        listener = kernel.call("syscall", number["seccomp"], _SET_FILTER, flags, header)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        if rules["view"]:
            return restrict({**rules, "unix_sockets": "refused"})
        raise OSError(errno.EBUSY, "another program already supervises system calls here") from None
    return listener if flags else None


def _always(rules: LandlockRules) -> dict[str, Steps]:
    # A datagram socket needs no `connect`. Even one of a pair can send to any other, such as the system log's.
    datagrams = _ALLOW if rules["unix_sockets"] == "landlock" else _DENIED
    by_type = [
        *_socket_type(),
        *_when(kernel.SOCK_STREAM, _ALLOW),
        *_when(_SOCK_SEQPACKET, _ALLOW),
        *_answer(datagrams),
    ]
    unix = _answer(_DENIED) if rules["unix_sockets"] == "refused" else by_type
    internet = _answer(_ALLOW)
    if not rules["view"] and not rules["online"]:
        # Other stream protocols, such as MPTCP, are not subject to Landlock's rule against connecting.
        tcp = [_argument(2), *_when(0, _ASK), *_when(kernel.IPPROTO_TCP, _ASK), *_answer(_DENIED)]
        internet = [*_socket_type(), *_if(kernel.SOCK_STREAM, tcp), *_answer(_DENIED)]
    return {
        **dict.fromkeys(("add_key", "request_key", "keyctl", "io_uring_setup"), _answer(_ABSENT)),
        "socket": [
            *(_argument(0), *_if(kernel.AF_UNIX, unix), *_when(kernel.AF_NETLINK, _ALLOW)),
            *(*_if(kernel.AF_INET, internet), *_if(kernel.AF_INET6, internet), *_answer(_DENIED)),
        ],
        "socketpair": [_argument(0), *_unless(kernel.AF_UNIX, _DENIED), *by_type],
        # The launcher could not read a process that is not dumpable, so this succeeds and does nothing.
        "prctl": _by_argument(0, [kernel.PR_SET_DUMPABLE], _ERRNO),
    }


def _on_a_shared_network() -> dict[str, Steps]:
    # TCP Fast Open connects without a call to `connect`.
    flags_at = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
    refusal = [(_AND, 0, 0, _MSG_FASTOPEN), *_when(0, _ALLOW), *_answer(_UNSUPPORTED)]
    return {
        **dict.fromkeys(("connect", "bind", "listen"), _answer(_ASK)),
        **{name: [_argument(index), *refusal] for name, index in flags_at.items()},
    }


def _among_shared_files_and_processes(rules: LandlockRules) -> dict[str, Steps]:
    calls = {
        **dict.fromkeys(ATTRIBUTE_CALLS, _answer(_ASK)),
        # C libraries have long used `utimensat` in place of the first three.
        **dict.fromkeys(("utime", "utimes", "futimesat", "file_setattr"), _answer(_ABSENT)),
        # An access list is an extended attribute, and so another way to change a mode.
        **{name: _answer(_UNSUPPORTED) for name in _NUMBERS if "xattr" in name},
        "ioctl": _by_argument(1, [*_SET_FILE_FLAGS], _UNSUPPORTED),
        "prlimit64": [_argument(0), *_when(0, _ALLOW), *_answer(_ASK)],
    }
    if rules["abi"] < landlock.SCOPE_ABI:
        calls |= dict.fromkeys(_SIGNAL_CALLS, _answer(_ASK))
        calls["pidfd_send_signal"] = _answer(_ABSENT)
        calls["ioctl"] = _by_argument(1, [*_SET_FILE_FLAGS, *_SET_OWNER_BY_IOCTL], _UNSUPPORTED)
        calls["fcntl"] = _by_argument(1, [*_SET_OWNER_BY_FCNTL], _DENIED)
    return calls


def _among_shared_devices() -> dict[str, Steps]:
    """Passes on only the calls that look like the C library's for a semaphore, shared memory or a terminal."""

    def opening(flags_at: int) -> Steps:
        marks = os.O_EXCL | os.O_NOFOLLOW | os.O_NOCTTY
        to_read_and_write = [_argument(flags_at), (_AND, 0, 0, os.O_ACCMODE), *_unless(os.O_RDWR, _ALLOW)]
        return [*to_read_and_write, _argument(flags_at), (_AND, 0, 0, marks), *_when(0, _ALLOW), *_answer(_ASK)]

    names = ("link", "unlink") if "link" in numbers() else ("linkat", "unlinkat")
    return {"open": opening(1), "openat": opening(2), **dict.fromkeys(names, _answer(_ASK))}


def _by_argument(index: int, values: list[int], action: int) -> Steps:
    return [_argument(index), *(step for value in values for step in _when(value, action)), *_answer(_ALLOW)]


def _socket_type() -> Steps:
    return [_argument(1), (_AND, 0, 0, _SOCKET_TYPE)]


def _argument(index: int) -> tuple[int, int, int, int]:
    """Loads an argument's low 32 bits, which are all that the kernel reads of an `int`."""
    return _load(_ARGUMENTS + 8 * index)


def _load(offset: int) -> tuple[int, int, int, int]:
    return _LOAD, 0, 0, offset


def _answer(action: int) -> Steps:
    return [(_RETURN, 0, 0, action)]


def _if(value: int, steps: Steps) -> Steps:
    """Runs `steps`, which must end in an answer, if the loaded value equals `value`."""
    return [(_IF_EQUAL, 0, len(steps), value), *steps]


def _when(value: int, action: int) -> Steps:
    return _if(value, _answer(action))


def _unless(value: int, action: int) -> Steps:
    return [(_IF_EQUAL, 1, 0, value), *_answer(action)]
