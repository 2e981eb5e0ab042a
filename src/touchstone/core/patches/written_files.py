"""Judges the files that a change writes by what the repository's attributes and ignore rules say of them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from touchstone.core.patches.leftovers import is_cache, is_leftover, is_test_data

_LFS_POINTER = re.compile(rb"version https://\S+\n(?:ext-.*\n)*oid sha256:[0-9a-f]{64}\nsize \d+\n")


class PathFacts(NamedTuple):
    path: str
    filter: str | None
    ignored: bool

    @property
    def is_unusual(self) -> bool:
        return self.ignored or is_cache(self.path) or (is_leftover(self.path) and not is_test_data(self.path))


class WrittenFile(NamedTuple):
    """A file that the change adds, edits or renames. `old` is None for an added one."""

    old: PathFacts | None
    new: PathFacts
    content: bytes
    only_moved: bool


def refusals(files: Iterable[WrittenFile]) -> Iterator[str]:
    """Why files in Git LFS forbid the change. Nothing is uploaded, so a new pointer would point at nothing."""
    for file in files:
        was_in_lfs = file.old is not None and file.old.filter == "lfs"
        if file.new.filter == "lfs":
            if not (file.only_moved and was_in_lfs) and (file.content or (was_in_lfs and not file.only_moved)):
                yield f"{file.new.path} is kept in Git LFS, which Touchstone cannot write to"
        elif was_in_lfs and _LFS_POINTER.match(file.content):
            yield f"{file.new.path} would hold a Git LFS pointer in place of its content"


def escalations(files: Iterable[WrittenFile]) -> Iterator[str]:
    for old, new, _, _ in files:
        if new.filter not in (None, "lfs"):
            yield f'{new.path} was written without its git filter, "{new.filter}"'
        if new.is_unusual and not (old and old.is_unusual):
            yield f"{new.path} is new, and {'.gitignore ignores it' if new.ignored else 'is named like a leftover'}"
