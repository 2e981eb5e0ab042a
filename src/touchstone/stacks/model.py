"""What detection is told, and what it finds. Paths are relative to the repository, whose root is "."."""

from dataclasses import dataclass
from typing import Literal

from touchstone.core.errors import Problem
from touchstone.core.targets import WHITESPACE_CHECK

Verdict = Literal["confirmed", "candidate", "unsupported"]
CHOSEN = "chosen"
"""The kind of evidence for a profile that only a person vouches for."""


@dataclass(frozen=True)
class KnownTarget:
    """A target that the configuration already has."""

    path: str
    profiles: tuple[str, ...] = ()
    """SavedRun while anything still points to them."""
    declared_profiles: tuple[str, ...] = ()
    """SavedRun whatever the files say."""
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
    enabled: bool = False


WHITESPACE_GATE = ProposedGate(WHITESPACE_CHECK, timeout_seconds=60, enabled=True)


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
class CompetingPullRequestLockfiles:
    """Until one of `managers` is chosen, the packages that install from `path` get no manager and no gates."""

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
    rivals: tuple[CompetingPullRequestLockfiles, ...]
    profile_versions: dict[str, str]
