"""Where configuration files and briefs are read from: a folder, or a commit."""

import os
import posixpath
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from touchstone.core import limits
from touchstone.core.errors import ConfigError, Problem
from touchstone.system.mirror import Mirror


def expand_home(path: str) -> str:
    return os.path.expanduser(path)  # pathlib would raise for an unknown ~user.


class Files(Protocol):
    def read(self, path: str) -> bytes | None:
        """The content at a path relative to the configuration's folder; None if there is no such file."""

    def describe(self, path: str) -> str:
        """The path as messages should show it."""


@dataclass(frozen=True)
class FolderFiles:
    folder: Path
    seen: dict[str, bytes | None] = field(default_factory=dict, compare=False, repr=False)
    """Each file is read once, so that all who ask see the same."""

    def read(self, path: str) -> bytes | None:
        file = os.path.join(self.folder, expand_home(path))
        if file not in self.seen:
            self.seen[file] = _read(file)
        return self.seen[file]

    def describe(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))


def _read(file: str) -> bytes | None:
    try:
        found = os.stat(file)
        if not stat.S_ISREG(found.st_mode):
            return None
        # One byte more than the limit is enough to refuse the file.
        with open(file, "rb") as stream:
            return stream.read(min(found.st_size, limits.CONFIG_BYTES) + 1)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        message = f"cannot be read ({error.strerror}); check the path and its permissions"
        raise ConfigError([Problem("config-unreadable", message, path=os.path.normpath(file))]) from None


@dataclass(frozen=True)
class CommitFiles:
    mirror: Mirror
    commit: str
    _seen: dict[str, bytes | None] = field(default_factory=dict, compare=False, repr=False)

    def read(self, path: str) -> bytes | None:
        if path not in self._seen:
            self._seen[path] = self.mirror.read_file(self.commit, posixpath.normpath(path))
        return self._seen[path]

    def describe(self, path: str) -> str:
        return path
