"""The entries of the ledger, which `touchstone trace` shows."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Event:
    """A subclass's own fields are stored as JSON, under its `name`."""

    name: ClassVar[str]
    loop: str | None
    finding: str | None

    def stored(self) -> tuple[str, dict[str, object]]:
        return self.name, {key: value for key, value in vars(self).items() if key not in ("loop", "finding")}


@dataclass(frozen=True)
class PhaseEnded(Event):
    phase: str
    facts: dict[str, object]

    def stored(self) -> tuple[str, dict[str, object]]:
        return self.phase, self.facts


@dataclass(frozen=True)
class ChangeVerified(Event):
    name = "verify"
    risk: str
    passed: tuple[str, ...]
    proof: str


@dataclass(frozen=True)
class RunEnded(Event):
    name = "run"
    outcome: str
    reason: str
    detail: str


@dataclass(frozen=True)
class FindingChanged(Event):
    name = "finding"
    state: str
    url: str | None
    waiting_for: str | None
    rejection: str | None
    memory: str | None

    def stored(self) -> tuple[str, dict[str, object]]:
        return self.name, {key: value for key, value in super().stored()[1].items() if value or key == "url"}


@dataclass(frozen=True)
class Decided(Event):
    name = "decision"
    decision: str


@dataclass(frozen=True)
class LoopPaused(Event):
    """With no loop, every loop was."""

    name = "paused"
    reason: str | None


class LoopUnpaused(Event):
    name = "unpaused"


class CleanStart(Event):
    """A GitHub Actions run found no earlier state."""

    name = "clean-start"
