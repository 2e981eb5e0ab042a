"""Decides which of Python's bytecode in a build cache may go on to later copies.

Python uses bytecode if its source has the same path, size and second of modification. A module that a test writes can
match all three with other content, and its old bytecode would then hide what a patch has changed.
"""

import os
import posixpath
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from touchstone.core.paths import is_under
from touchstone.system.copies.file_states import FOLDER, Snapshot, walk

BYTECODE = "bytecode"
"""The name of a folder that is `PYTHONPYCACHEPREFIX`. Below it, each file is at its source's absolute path."""


def drop_temporary(cache: Path, snapshot: Snapshot, installed: Collection[str]) -> None:
    """Keeps only that of tracked files, of the copy's `installed` paths, and of files that outlast a session."""
    root = f"{snapshot.root}/"

    def is_lasting(source: str) -> bool:
        if not source.startswith(root):
            return os.path.lexists(source)
        path = source.removeprefix(root)
        return path in snapshot.files or any(is_under(path, each) for each in installed)

    # Reversed, a folder comes after what is in it.
    for path, state in reversed([] if cache.is_symlink() else list(walk(cache, lambda _: True))):
        folder, name = posixpath.split(path.partition(f"/{BYTECODE}/")[2])
        with suppress(OSError):
            if name and state.mode == FOLDER:
                (cache / path).rmdir()
            elif name.endswith(".pyc") and not is_lasting(posixpath.join("/", folder, f"{name.partition('.')[0]}.py")):
                (cache / path).unlink()
