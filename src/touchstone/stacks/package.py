"""What one ecosystem knows about one folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from touchstone.core.targets import TEST
from touchstone.stacks.model import ProposedGate

_SLOW_CAPABILITIES = (TEST, "application-build")


@dataclass(frozen=True)
class Requirement:
    path: str
    """The file that asks for it."""
    versions: str = ""
    """A version or a range, as the ecosystem writes it."""


@dataclass(frozen=True)
class Package:
    ecosystem: str
    folder: str
    manifest: str
    name: str = ""
    manager: str | None = None
    requirements: Mapping[str, Requirement] = field(default_factory=dict)
    locked: Callable[[str], str | None] = lambda _: None
    """A requirement's locked version. It is a function, as most lockfiles need never be read."""
    needs: frozenset[str] = frozenset()
    """The folders of the packages that it is built from."""
    workspace: str | None = None
    """The folder of the workspace that it is a member of."""
    gates: Sequence[ProposedGate] = ()
    delegates_tests: bool = False
    """Whether its test gate only starts those of its members."""
    node_engine: str = ""

    @property
    def has_tests(self) -> bool:
        return any(gate.capability == TEST for gate in self.gates)


def gate(argv: Sequence[str], capability: str, *, install: bool, cwd: str = ".") -> ProposedGate:
    seconds = 900 if capability in _SLOW_CAPABILITIES else 300
    return ProposedGate(tuple(argv), capability, seconds, "locked-install" if install else "none", cwd)
