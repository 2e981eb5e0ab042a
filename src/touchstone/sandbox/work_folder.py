"""Finds a place for working copies whose path and parent folders cannot affect a test."""

import atexit
import fcntl
import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from touchstone.system import folders

_NEUTRAL = Path("/var/tmp")


def choose(work: Path, *, parents_hidden: bool) -> Path:
    """A folder in /var/tmp where `work` would affect tests, if files can be renamed between the two.

    Call it while holding the state folder's lock, as it removes what a killed run left there.
    """
    # File servers and glob patterns pass over any path with a name such as `.local` in it.
    if parents_hidden and not any(name.startswith(".") for name in work.parts):
        return work
    try:
        return _neutral(work)
    except OSError:
        return work


@cache
def _neutral(work: Path) -> Path:
    # The name is always the same, since installed dependencies remember their path.
    name = hashlib.sha256(os.fsencode(f"{os.getuid()}:{work}")).hexdigest()[:12]
    folder = _NEUTRAL.resolve() / f"touchstone-{name}"
    folder.mkdir(mode=0o700, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    found = os.fstat(handle)
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        os.close(handle)
        raise PermissionError(f"{folder} is not private")
    fcntl.flock(handle, fcntl.LOCK_SH)
    if not os.fstat(handle).st_nlink:
        os.close(handle)  # The run before this one has just removed it.
        return _neutral(work)
    atexit.register(_remove_if_unused, folder, handle)
    for leftover in [path for pattern in folders.IN_WORK for path in folder.glob(pattern)]:
        folders.remove(leftover)
    with folders.scratch(work, "probe") as trial:
        trial.rename(folder / trial.name).rename(trial)
    return folder


def _remove_if_unused(folder: Path, handle: int) -> None:
    with suppress(OSError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        folder.rmdir()
