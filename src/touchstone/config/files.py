"""Where configuration files and briefs are read from: a folder, or a commit."""

import os
import posixpath
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from touchstone.core import limits
from touchstone.core.errors import ConfigError, Problem
from touchstone.system.mirror import Mirror


def expand_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 - pathlib raises for an unknown ~user


class Files(Protocol):
    def read(self, path: str) -> bytes | None:
        """The content at a path relative to the configuration's folder; None if there is no such file."""

    def describe(self, path: str) -> str:
        """The path as messages should show it."""


@dataclass(frozen=True)
class FolderFiles:
    folder: Path
    seen: dict[Path, bytes | None] = field(default_factory=dict, compare=False, repr=False)
    """What each file held when it was first read."""

    def read(self, path: str) -> bytes | None:
        file = self.folder / expand_home(path)
        self.seen.setdefault(file, content := _read(file))
        return content

    def describe(self, path: str) -> str:
        return str(self.folder / path)


def _read(file: Path) -> bytes | None:
    try:
        if not file.is_file():
            return None
        # One byte more than the limit is enough to refuse the file.
        with file.open("rb") as stream:
            return stream.read(min(file.stat().st_size, limits.CONFIG_BYTES) + 1)
    except OSError as error:
        message = f"cannot be read ({error.strerror}); check the path and its permissions"
        raise ConfigError([Problem("config-unreadable", message, path=str(file))]) from None


@dataclass(frozen=True)
class CommitFiles:
    mirror: Mirror
    commit: str

    def read(self, path: str) -> bytes | None:
        return self.mirror.read_file(self.commit, posixpath.normpath(path))

    def describe(self, path: str) -> str:
        return path
