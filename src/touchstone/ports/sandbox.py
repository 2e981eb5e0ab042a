"""The interface for running untrusted commands in a working copy."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Protocol

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.system import process

NOT_STARTED = 127
"""The exit code of a command whose program is missing."""


class Role(Enum):
    """The kind of command. Each value is that role's user id in the image."""

    AGENT = 10001
    GATE = 10002
    INSTALLER = 10003
    ONLINE_GATE = 10004

    @property
    def online(self) -> bool:
        return self in (Role.INSTALLER, Role.ONLINE_GATE)


@dataclass(frozen=True)
class Command:
    """A command to run. It may also connect to the runner's loopback `port`, and read the `readable` paths.

    In the same sandbox, the `services` start first and then `setup` runs. `timeout` covers all three.
    """

    argv: Sequence[str]
    timeout: float
    cwd: str = "."
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    port: int | None = None
    readable: Sequence[Path] = ()
    setup: Sequence[str] | None = None
    services: Sequence[str] = ()


@dataclass(frozen=True)
class Supplies:
    """What every command in a session gets beyond its copy, such as installed dependencies."""

    env: Mapping[str, str] = field(default_factory=dict)
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()


class Confinement(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def ends_everything(self) -> bool:
        """Whether all of a command's processes are sure to be killed when it ends."""

    def run(self, session: "SandboxSession", command: Command) -> process.Completed:
        """Run the command, and end every process that it started. A missing program is exit 127.

        Raises `disk-limit` when the command added too much to the disk. Its writable folders are then empty.
        """


@dataclass(frozen=True)
class SandboxSession:
    """A working copy with temporary `home`, `tmp` and `out` folders, in which commands run confined.

    The runner may write to `home` and `out` only before the first `run`.
    """

    confinement: Confinement
    role: Role
    repo: Path
    folder: Path
    repo_writable: bool = True
    supplies: Supplies = Supplies()
    max_disk_mib: int = limits.DISK_MIB

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def tmp(self) -> Path:
        return self.folder / "tmp"

    @property
    def out(self) -> Path:
        return self.folder / "out"

    @property
    def scratch(self) -> Path:
        """The folder that holds this session and its copy."""
        return self.folder.parent

    @property
    def confined(self) -> bool:
        return self.confinement.name != "none"

    @property
    def writable(self) -> list[Path]:
        return [self.home, self.tmp, self.out, *self.supplies.writable, *([self.repo] if self.repo_writable else [])]

    def is_untrusted(self, path: Path) -> bool:
        """Whether an earlier command may have put it there. Such a path must not decide what the next may read."""
        return any(map(path.is_relative_to, (self.repo, *self.writable)))

    def trusted_path(self, command: Command) -> str:
        """The command's PATH, without the programs of the repository and its dependencies."""
        folders = self.environment(command).get("PATH", os.defpath).split(os.pathsep)
        return os.pathsep.join(each for each in folders if each.startswith("/") and not self.is_untrusted(Path(each)))

    def environment(self, command: Command) -> dict[str, str]:
        network = process.NETWORK_VARIABLES if self.role.online else ()
        return {
            **process.inherited("PATH", "TZ", *network),
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            # zsh, which Claude Code prefers, ignores TMPDIR and would write each here-document in /tmp.
            "TMPPREFIX": str(self.tmp / "zsh"),
            "LANG": "C.UTF-8",
            # Every CI service sets this, so suites are written to pass with it. Without it, `react-scripts test` waits
            # for changes, pnpm asks questions, and Jest and Vitest write a missing snapshot instead of failing.
            "CI": "true",
            **self.supplies.env,
            **command.env,
        }

    def run(self, command: Command) -> process.Completed:
        return self.confinement.run(self, replace(command, readable=(*command.readable, *self.supplies.readable)))

    def read(self, file: Path, most: int = limits.ANSWER_BYTES) -> bytes | None:
        """Reads a file that a command left directly in `out` or `repo`, refusing links, pipes and huge files."""
        if not os.path.lexists(file):
            return None
        found = file.lstat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > most:
            message = f"{file.name} must be a regular file of at most {most:,} bytes"
            raise TouchstoneError("contract-inconclusive", message)
        return file.read_bytes()


class Sandbox(Protocol):
    @property
    def work(self) -> Path:
        """The folder for working copies and sessions."""

    @property
    def is_independent(self) -> bool:
        """Whether an agent's processes are sure to be gone before the gates run."""

    def session(
        self, repo: Path, role: Role, *, writable: bool = ..., supplies: Supplies = ...
    ) -> AbstractContextManager[SandboxSession]: ...
