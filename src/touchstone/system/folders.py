"""Scratch folders and whole-file writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from touchstone.system import process

_REMOVAL_SECONDS = 900


@contextmanager
def scratch(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder that other users may pass through but not list, removed afterwards."""
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=f"{prefix}-"))
    try:
        folder.chmod(0o711)
        yield folder
    finally:
        remove(folder)


def remove(path: Path) -> None:
    """Untrusted code leaves folders that are read-only or too deep for `shutil`. Links are not followed."""

    def attempt(*argv: str) -> bool:
        return process.run([*argv, str(path)], env={"PATH": os.defpath}, timeout=_REMOVAL_SECONDS).ok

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
