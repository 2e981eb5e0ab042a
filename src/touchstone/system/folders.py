"""Scratch folders and whole-file writes."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from touchstone.core.errors import Transient
from touchstone.system import process

_SECONDS = 900
_TOOLS = {"PATH": os.defpath}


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
    """With links, modes and times as they are. `cp` shares the blocks where the file system can."""
    done = process.run(["cp", "-a", "--", str(source), str(destination)], env=_TOOLS, timeout=_SECONDS)
    if not done.ok:
        raise Transient("system-error", f"cannot copy to {destination}: {done.output[-300:]}")


def remove(path: Path) -> None:
    """Untrusted code leaves folders that are read-only or too deep for `shutil`. Links are not followed."""
    with suppress(OSError, RecursionError):
        shutil.rmtree(path)
        return

    def attempt(*argv: str) -> bool:
        return process.run([*argv, str(path)], env=_TOOLS, timeout=_SECONDS).ok

    if not attempt("rm", "-rf", "--") and not path.is_symlink():
        attempt("chmod", "-R", "u+rwX")
        attempt("rm", "-rf", "--")


def write_privately(file: Path, content: bytes) -> None:
    """Replace `file` all at once, with one that only its owner may read."""
    handle, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(handle, "wb") as unfinished:
            unfinished.write(content)
            unfinished.flush()
            os.fsync(handle)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)
