"""Records who uses a host's shared toolchains, so that they are not removed while they are in use."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from touchstone.core.errors import Blocked


def register_of(toolchains: Path) -> Path:
    """The folder that lists the users. It is outside the toolchains' folder, which sandboxed commands may read."""
    return toolchains.with_name("toolchain-users")


def entry_of(toolchains: Path, state: Path) -> Path:
    return register_of(toolchains) / hashlib.sha256(os.fsencode(state)).hexdigest()[:16]


@cache
def join(toolchains: Path, state: Path) -> None:
    """Notes the state folder as a user, and holds a shared lock until this process ends."""
    register = register_of(toolchains)
    register.mkdir(mode=0o700, parents=True, exist_ok=True)
    fcntl.flock(os.open(register, os.O_RDONLY), fcntl.LOCK_SH)
    if not (entry := entry_of(toolchains, state)).exists():
        for gone in [link for link in register.iterdir() if not link.exists()]:
            gone.unlink(missing_ok=True)
        with suppress(FileExistsError):
            entry.symlink_to(state)


def users_of(toolchains: Path) -> list[Path]:
    return [link.readlink() for link in register_of(toolchains).glob("*") if link.is_symlink() and link.exists()]


@contextmanager
def unused(toolchains: Path) -> Iterator[None]:
    """Locks every run out of the toolchains, or raises `Blocked` if one is using them."""
    register = register_of(toolchains)
    register.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle = os.open(register, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Blocked("already-running", f"a run on this host is using {toolchains}; wait for it to end") from None
        yield
    finally:
        os.close(handle)
