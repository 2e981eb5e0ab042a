"""Changes modes, owners and times for a command, but only in the folders where it may write.

Landlock has no rule for these. The launcher opens the file, checks where it is, and changes that same open file.
"""

import errno
import os

from touchstone.sandbox.launcher import kernel
from touchstone.sandbox.launcher.calls import Call, refusal

_CURRENT_FOLDER, _NO_FOLLOW, _EMPTY_PATH = -100, 0x100, 0x1000
_TIMES_BYTES = 32
# Which argument is the descriptor, the path, the new value and the flags.
_ARGUMENTS = {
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


def change(name: str, call: Call, folders: tuple[str, ...]) -> None:
    """`folders` are real paths that end in a slash."""
    handle, value = _open(name, call), _ARGUMENTS[name][2]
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


def _open(name: str, call: Call) -> int:
    descriptor_at, path_at, _, flags_at = _ARGUMENTS[name]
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
