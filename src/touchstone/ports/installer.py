"""The interfaces for installing a repository's toolchains and dependencies.

Installing follows one rule: fetch with the network and no code, then run code with no network.
"""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from touchstone.config.schema import Target
from touchstone.core.prepared import Installed, Step, Tools
from touchstone.system.copies.contents import Origin
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

HEAD = ".git/HEAD"
"""An input that changes with every commit, for a project that takes its version from git."""


@dataclass(frozen=True)
class SourceFiles:
    """The files of the commit that is being installed."""

    mirror: Mirror
    commit: str

    @property
    def paths(self) -> Mapping[str, str]:
        return self.mirror.files(self.commit)

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        return (self.mirror.read_file(self.commit, path) or b"").decode("utf-8-sig", errors="replace")

    def last_worked_on(self, folder: str) -> datetime:
        """When the folder last changed, not counting Touchstone's files. Its tests passed with that day's versions."""
        paths = (f":(literal){folder}", ":!*touchstone*")
        seconds = self.mirror.git.optional("log", "-1", "--format=%ct", self.commit, "--", *paths)
        return datetime.fromtimestamp(min(int(seconds or 2**32), 2**32), UTC)

    def has(self, folder: str, *names: str) -> bool:
        return any(posixpath.normpath(posixpath.join(folder, name)) in self.paths for name in names)


@dataclass(frozen=True)
class InstallRequest:
    """One manager's install in one folder. `users` are the targets that need it, with only their gates that do."""

    manager: str
    folder: str
    users: Mapping[str, Target]
    all_targets: Mapping[str, Target]
    files: SourceFiles
    tools: Tools


class Site(Protocol):
    """A working copy that is being installed. What is added to `repo` and `store` is kept for later copies.

    Each method that runs a step raises `install-failed` if it fails, unless `check` is false. A step may read the
    `readable` paths too, such as a program of Touchstone's own.
    """

    @property
    def repo(self) -> Path: ...

    @property
    def store(self) -> Path:
        """A folder beside the repository, for what gates need there, such as Go's modules."""

    @property
    def downloads(self) -> Path:
        """A folder that lasts from fetching to building, and is then removed."""

    @property
    def cache(self) -> Path:
        """The folder in which gates keep build caches."""


class FetchSite(Site, Protocol):
    def fetch(self, step: Step, *, check: bool = ..., readable: Sequence[Path] = ...) -> Completed:
        """Run with the network. It must start no code of the repository or of a package."""

    def run_apart(
        self, step: Step, folder: Path, *, check: bool = ..., readable: Sequence[Path] = ..., online: bool = ...
    ) -> Completed:
        """Run untrusted code between two fetches: offline, and able to write only `folder`, inside `downloads`.

        Read what it leaves there as untrusted data, and let no later fetch run or obey it.
        """


class BuildSite(Site, Protocol):
    def run(self, step: Step, *, check: bool = ..., readable: Sequence[Path] = ..., online: bool = ...) -> Completed:
        """Run after every install has been fetched. It is offline unless the owner has allowed `online`."""


class Installer(Protocol):
    def inputs(self) -> Iterable[str]:
        """The paths of the files on which the result depends. It is installed again when one of them changes."""

    def fetch(self, site: FetchSite) -> None: ...

    def build(self, site: BuildSite) -> Installed: ...


class Ecosystem(Protocol):
    """A module of `touchstone.installers`."""

    def folder_of(self, manager: str, target: str, files: SourceFiles) -> str:
        """The folder from which the target in the folder `target` is installed."""

    def installer(self, request: InstallRequest) -> Installer: ...


class RegistryAccess(Protocol):
    """What one step needs to read the registries. It holds no credential of theirs."""

    @property
    def variables(self) -> Mapping[str, str]: ...

    def check(self, *, failed: bool) -> Sequence[str]:
        """After the step: raises if a credential was refused, or else gives what may explain a failure."""


class Registries(Protocol):
    def addresses(self) -> Mapping[str, str]:
        """The settings that choose where packages come from. They do not depend on any token."""

    def access(self, home: Path, *, online: bool) -> AbstractContextManager[RegistryAccess]:
        """Writes the tools' settings into a session's `home`. When `online`, raises if a token is missing."""


@dataclass(frozen=True)
class Provisioning:
    """The adapters of the prepare stage.

    `ecosystem_of` takes a package manager's name. `tools_for` gives the toolchains that a target's enabled gates need,
    and installs those that the machine lacks.
    """

    ecosystem_of: Callable[[str], Ecosystem]
    tools_for: Callable[[Target, SourceFiles], Tools]
    registries: Registries
    origin: Origin
