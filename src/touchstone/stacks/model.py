"""The inputs and results of detection. Paths are relative to the repository, whose root is "."."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from touchstone.core.errors import Problem
from touchstone.core.targets import BUILD, TEST, WHITESPACE_CHECK

Verdict = Literal["confirmed", "candidate", "unsupported"]
CHOSEN = "chosen"
"""The kind of evidence for a profile that a person chose and no file shows."""
_SLOW_CAPABILITIES = (TEST, BUILD)


@dataclass(frozen=True)
class KnownTarget:
    """A target that the configuration already has."""

    path: str
    profiles: tuple[str, ...] = ()
    """Kept while the files still show evidence for them."""
    declared_profiles: tuple[str, ...] = ()
    """Kept whatever the files say."""
    package_managers: tuple[str, ...] = ()
    declared: bool = False
    """Whether a person named it, which keeps it a target for as long as its folder exists."""


@dataclass(frozen=True)
class Evidence:
    kind: str
    path: str
    detail: str


@dataclass(frozen=True)
class Match:
    profile: str
    verdict: Verdict
    evidence: tuple[Evidence, ...]
    detected_version: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class ProposedGate:
    argv: tuple[str, ...]
    capability: str = "source-read"
    timeout_seconds: int = 300
    preparation: str = "none"
    cwd: str = "."
    enabled: bool = True
    """False where a profile says so. Otherwise `[gates]` decides."""
    services: tuple[str, ...] = ()


WHITESPACE_GATE = ProposedGate(WHITESPACE_CHECK, timeout_seconds=60)


@dataclass(frozen=True)
class DetectedTarget:
    id: str
    path: str
    profiles: tuple[str, ...]
    dependencies: tuple[str, ...]
    package_managers: tuple[str, ...]
    matches: tuple[Match, ...]
    validation: tuple[ProposedGate, ...]
    audit_context: tuple[str, ...]
    protected_paths: tuple[str, ...]
    source_paths: tuple[str, ...]
    naming: str


@dataclass(frozen=True)
class Candidate:
    """A profile that is left off a target until someone confirms it."""

    target: str
    profile: str
    reason: str


@dataclass(frozen=True, order=True)
class Exclusion:
    path: str
    reason: str


@dataclass(frozen=True)
class RivalLockfiles:
    """Lockfiles of several managers in one folder. Until one is chosen, its packages get no manager or gates."""

    path: str
    managers: tuple[str, ...]
    lockfiles: tuple[str, ...]

    def __str__(self) -> str:
        return f"{' and '.join(self.lockfiles)} are the lockfiles of rival package managers"


@dataclass(frozen=True)
class Detection:
    targets: tuple[DetectedTarget, ...]
    candidates: tuple[Candidate, ...]
    excluded: tuple[Exclusion, ...]
    warnings: tuple[Problem, ...]
    rivals: tuple[RivalLockfiles, ...]
    profile_versions: dict[str, str]


@dataclass(frozen=True)
class Requirement:
    path: str
    """The file that asks for it."""
    versions: str = ""
    """A version or a range, as the ecosystem writes it."""


@dataclass(frozen=True)
class Package:
    """What one ecosystem found in one folder."""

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
