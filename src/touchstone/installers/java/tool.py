"""What differs between Maven and Gradle."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

from touchstone.installers.java.artifacts import Artifact
from touchstone.ports.installer import InstallRequest, Site, SourceFiles


class Lacking(NamedTuple):
    """What an offline run asked for. `repositories` are those that the build declares, by id."""

    artifacts: Sequence[Artifact]
    repositories: Mapping[str, str]


class Tool(Protocol):
    program: ClassVar[str]
    for_gradle: ClassVar[bool]
    written: ClassVar[str]
    """The name of the folder in which the tool keeps its downloads, in a trial's folder and in the store."""
    trial: ClassVar[tuple[str, ...]]
    """Put before a gate's arguments, these make a run that needs all that the gate needs, and runs no test."""
    signs_of_progress: ClassVar[tuple[str, ...]]
    """Words that show that a trial which failed had got as far as compiling or testing."""

    def __init__(self, request: InstallRequest) -> None: ...

    @staticmethod
    def folder_of(target: str, files: SourceFiles) -> str: ...

    def is_input(self, path: str) -> bool: ...

    def projects(self) -> list[str]:
        """The build's own POMs, whose dependencies can be fetched without asking the tool."""

    def settings(self) -> dict[str, str]:
        """The text of the files that `script` needs, by their names in the tool's folder of the store."""

    def script(self, program: str, site: Site) -> str:
        """Shell commands that start the real program offline, on the store.

        In a trial, TOUCHSTONE_TRIAL names the one folder that can be written, and TOUCHSTONE_ONLINE may be set.
        """

    def lacking(self, output: str) -> Lacking: ...

    def fatal(self, output: str) -> Sequence[Artifact]:
        """The missing artifacts that made the run fail."""


def allows_build_hooks(request: InstallRequest) -> bool:
    return all(gate.allow_build_hooks for target in request.users.values() for gate in target.validation)
