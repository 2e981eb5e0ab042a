"""Where configuration files and briefs are read from: a folder, or a commit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from touchstone.system.mirror import Mirror


class Files(Protocol):
    def read(self, path: str) -> bytes | None:
        """The content at a path relative to the configuration's folder; None if there is no such file."""

    def describe(self, path: str) -> str:
        """The path as messages should show it."""


@dataclass(frozen=True)
class FolderFiles:
    folder: Path

    def read(self, path: str) -> bytes | None:
        file = self.folder / Path(path).expanduser()
        return file.read_bytes() if file.is_file() else None

    def describe(self, path: str) -> str:
        return str(self.folder / path)


@dataclass(frozen=True)
class CommitFiles:
    mirror: Mirror
    commit: str

    def read(self, path: str) -> bytes | None:
        return self.mirror.read_file(self.commit, path)

    def describe(self, path: str) -> str:
        return path
