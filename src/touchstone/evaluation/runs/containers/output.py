"""What a pack wrote to /output: how large it is, and which of it may go into a bundle."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from touchstone.evaluation.items import ITEMS
from touchstone.system import folders

SUMMARY = "result.json"
MAX_ENTRIES, MAX_DEPTH, _MAX_NAME_BYTES = 50_000, 12, 200


def is_over_limit(root: Path, max_bytes: int) -> bool:
    """While the pack runs. It only looks, as the pack may swap a folder for a link at any moment."""
    size = 0
    for count, (_, found, _) in enumerate(_walk(root), 1):
        size += found.st_size if stat.S_ISREG(found.st_mode) else 0
        if size > max_bytes or count > MAX_ENTRIES:
            return True
    return False


def clean(root: Path, max_bytes: int) -> list[str]:
    """Once the container is gone, leaves only plain files and folders within the limits. Gives what it removed."""
    removed, size, count = [], 0, 0
    root.chmod(0o755)
    for path, found, depth in _walk(root):
        is_folder, is_file = stat.S_ISDIR(found.st_mode), stat.S_ISREG(found.st_mode)
        fits = (is_file and size + found.st_size <= max_bytes) or (is_folder and depth < MAX_DEPTH)
        if fits and count < MAX_ENTRIES and _is_plain(path.name):
            size, count = size + (found.st_size if is_file else 0), count + 1
            # This also takes away a set-user-id bit, with which the file would run as the operator.
            path.chmod(0o755 if is_folder else 0o644)
        else:
            removed.append(ascii(str(path.relative_to(root)))[1:-1])
            folders.remove(path)
    return removed


def _walk(root: Path) -> Iterator[tuple[Path, os.stat_result, int]]:
    """A folder comes before what is in it, and the results come first of all, so that a limit spares them."""
    waiting = [(root, 1)]
    while waiting:
        folder, depth = waiting.pop()
        with suppress(OSError):
            for path in sorted(folder.iterdir(), key=lambda each: (each.name not in (ITEMS, SUMMARY), each.name)):
                try:
                    found = path.lstat()
                except OSError:
                    continue
                if stat.S_ISDIR(found.st_mode):
                    waiting.append((path, depth + 1))
                yield path, found, depth


def _is_plain(name: str) -> bool:
    return name.isprintable() and "\\" not in name and len(name.encode()) <= _MAX_NAME_BYTES
