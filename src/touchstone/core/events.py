"""The entries of the ledger, which `touchstone trace` shows."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(eq=False, repr=False)
class Event:
    """A subclass's own fields are stored as JSON, under its `name`."""

    name: ClassVar[str]
    loop: str | None
    finding: str | None

    def stored(self) -> tuple[str, dict[str, object]]:
        return self.name, {key: value for key, value in vars(self).items() if key not in ("loop", "finding")}


@dataclass(eq=False, repr=False)
class PhaseEnded(Event):
    phase: str
    facts: dict[str, object]

    def stored(self) -> tuple[str, dict[str, object]]:
        return self.phase, self.facts


@dataclass(eq=False, repr=False)
class ChangeVerified(Event):
    name = "verify"
    risk: str
    passed: tuple[str, ...]
    proof: str


@dataclass(eq=False, repr=False)
class RunEnded(Event):
    name = "run"
    outcome: str
    reason: str
    detail: str


@dataclass(eq=False, repr=False)
class FindingChanged(Event):
    name = "finding"
    state: str
    url: str | None
    waiting_for: str | None
    rejection: str | None
    memory: str | None

    def stored(self) -> tuple[str, dict[str, object]]:
        return self.name, {key: value for key, value in super().stored()[1].items() if value or key == "url"}


@dataclass(eq=False, repr=False)
class Decided(Event):
    name = "decision"
    decision: str


@dataclass(eq=False, repr=False)
class LoopPaused(Event):
    """With no loop, every loop was."""

    name = "paused"
    reason: str | None


class LoopUnpaused(Event):
    name = "unpaused"


class CleanStart(Event):
    """A GitHub Actions run found no earlier state."""

    name = "clean-start"


@dataclass(eq=False, repr=False)
class TermsChanged(Event):
    """A loop that earns its autonomy has another model, brief, start or ceiling."""

    name = "autonomy-terms"
    author: str
    start: str
    ceiling: str


@dataclass(eq=False, repr=False)
class Reverted(Event):
    name = "reverted"
    noticed_at: str
    """The default branch's commit at the time."""


@dataclass(eq=False, repr=False)
class BrokeDefaultBranch(Event):
    name = "broke-default-branch"
    checks: tuple[str, ...]
