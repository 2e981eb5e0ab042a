"""What the prepare stage leaves for the commands that run in a working copy.

A working copy is always at the same path, so these may hold absolute paths into it.
"""

from touchstone.core.answers import Value


class Tools(Value):
    """Toolchains outside the copy. `programs` are folders for PATH, and `readable` what commands must also read."""

    programs: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    readable: tuple[str, ...] = ()
    versions: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    """Where a tool is not the version that was declared, or is missing."""


class Step(Value):
    """A command, and its folder in the repository."""

    argv: tuple[str, ...]
    cwd: str = "."
    env: dict[str, str] = {}


class Installed(Value):
    """One package manager's finished install, in the folder that holds its lockfile or its workspace."""

    manager: str
    folder: str
    programs: str | None = None
    """A folder for PATH, such as `.venv/bin`, relative to a command's folder and to `folder`."""
    variables: dict[str, str] = {}
    rebuild: tuple[Step, ...] = ()
    """Builds the project itself again, offline, in a copy where a file that `rebuild_on` matches has changed."""
    rebuild_on: tuple[str, ...] = ()
    """Patterns as in .gitignore, from the repository's root."""
    built_from: str = ""
    """The digest of the files that `rebuild_on` matched. The prepare stage sets it."""
    rebuild_always: bool = False
    """Whether the build changes tracked files, which are not kept with the install."""
    resolved: dict[str, str] = {}
    """The versions that were chosen because no lockfile fixed them."""
    warnings: tuple[str, ...] = ()
    """What went wrong without stopping the install, such as a script that needed the network."""
    is_partial: bool = False
    """Whether a fault in the source may have hidden what is needed. It is then made again for any other commit."""


class Prepared(Value):
    """Dependencies that were installed at `commit`, are kept in `store`, and belong at `paths` in a working copy."""

    tools: dict[str, Tools] = {}
    """By the folder of a target."""
    installs: tuple[Installed, ...] = ()
    commit: str = ""
    store: str | None = None
    paths: tuple[str, ...] = ()
    missing_content: str = ""
    """Which Git LFS files are only pointers, why, and the fix."""

    @property
    def resolved(self) -> dict[str, str]:
        return {name: version for install in self.installs for name, version in install.resolved.items()}

    @property
    def warnings(self) -> list[str]:
        of_tools = dict.fromkeys(note for tools in self.tools.values() for note in tools.notes)
        return [*of_tools, *(warning for install in self.installs for warning in install.warnings)]
