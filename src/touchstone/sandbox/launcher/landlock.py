"""Confines the calling process with Landlock, using as much of it as the kernel has."""

import os
import stat
import struct

from touchstone.sandbox.launcher import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.request import LandlockRules

# Before ABI 3 a confined process could still truncate any of its user's files.
OLDEST_ABI = 3
NETWORK_ABI = 4
UNIX_SOCKET_ABI = 9
SCOPE_ABI = 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_RULE = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_CONNECT_TCP = 2
_ABSTRACT_SOCKETS_AND_SIGNALS = 3


def abi() -> int:
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(rules: "LandlockRules") -> None:
    version = rules["abi"]
    newest_right = _RESOLVE_UNIX if version >= UNIX_SOCKET_ABI else _IOCTL_DEV if version >= 5 else _TRUNCATE
    every_right = newest_right * 2 - 1
    launcher_connects = not rules["online"] and not rules["view"]
    network = _CONNECT_TCP if launcher_connects and version >= NETWORK_ABI else 0
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= SCOPE_ABI else 0
    handled = struct.pack("QQQ", every_right, network, scopes)
    ruleset = kernel.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    if rules["view"]:
        # Tools list their parent folders, and the view holds only what is shared.
        _allow(ruleset, "/", _READ_DIR)
    for path in rules["readable"]:
        _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_DIR)
    for path in (*rules["writable"], *rules["devices"]):
        _allow(ruleset, path, every_right)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        handle = os.open(path, os.O_PATH)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(handle).st_mode):
        rights &= _FILE_RIGHTS
    kernel.call("syscall", _ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, handle), 0)
    os.close(handle)
