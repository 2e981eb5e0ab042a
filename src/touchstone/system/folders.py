"""Scratch folders, locks and whole-file writes."""

import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from touchstone.core import container
from touchstone.core.errors import Transient
from touchstone.system import process

IN_WORK = ("copy-in-use", *(f"{kind}-{'[0-9a-f]' * 8}" for kind in ("copy", "cell", "probe")))
"""What runs make in a folder for working copies. The patterns are exact, as the user may keep things there too."""
_SECONDS = 900
_TOOLS = {"PATH": os.defpath}


def private_mode() -> int:
    """The mode for a folder that sandboxed commands read. They run as this user, unless the container has root."""
    return 0o711 if os.environ.get(container.MARKER_VARIABLE) and os.geteuid() == 0 else 0o700


def user_state() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "touchstone")


def user_cache() -> Path:
    named = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(named) if named.startswith("/") else Path.home() / ".cache").resolve() / "touchstone"


@contextmanager
def passable(folder: Path) -> Iterator[Path]:
    """A new folder that other users may pass through but not list, removed afterwards."""
    folder.mkdir(mode=0o700)
    try:
        folder.chmod(0o711)
        yield folder
    finally:
        remove(folder)


def scratch(parent: Path, prefix: str) -> AbstractContextManager[Path]:
    return passable(parent / f"{prefix}-{secrets.token_hex(4)}")


def copy(source: Path, destination: Path) -> None:
    """Copies with links, modes and times as they are. `cp` shares the blocks where the file system can."""
    done = process.run(["cp", "-a", "--", str(source), str(destination)], env=_TOOLS, timeout=_SECONDS)
    if not done.ok:
        raise Transient("system-error", f"cannot copy to {destination}: {done.output[-300:]}")


def remove(path: Path) -> None:
    """Removes a file or folder, even one that is read-only or too deep for `shutil`. Links are not followed."""
    with suppress(OSError, RecursionError):
        # `rmtree` opens what it is given, and on a named pipe would wait for ever.
        (shutil.rmtree if stat.S_ISDIR(path.lstat().st_mode) else os.unlink)(path)
        return

    def attempt(*argv: str) -> bool:
        return process.run([*argv, str(path)], env=_TOOLS, timeout=_SECONDS).ok

    if not attempt("rm", "-rf", "--") and not path.is_symlink():
        attempt("chmod", "-R", "u+rwX")
        attempt("rm", "-rf", "--")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder's lock, which needs no file and is released when its holder exits."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def write_privately(file: Path, content: bytes) -> None:
    """Replace `file` all at once, with one that only its owner may read."""
    _write(file, content, 0o600)


def replace(file: Path, content: bytes, *, like: Path | None = None) -> None:
    """Replace a user's file all at once, following any link. It keeps its mode, or takes that of `like`."""
    model = like or file
    _write(file.resolve(), content, stat.S_IMODE(model.stat().st_mode) if model.exists() else None)


def _write(file: Path, content: bytes, mode: int | None) -> None:
    """Replaces the file atomically. With no `mode`, the umask decides."""
    unfinished = file.with_name(f".{file.name}.{secrets.token_hex(4)}")
    handle = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(content)
            stream.flush()
            if mode is not None:
                os.fchmod(handle, mode)
            os.fsync(handle)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
