"""What keeps a run within its money, and keeps two hosts from making the same run."""

from dataclasses import dataclass
from typing import Protocol

from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.phase_graph import Phase
from touchstone.ports.engine import Record
from touchstone.system.mirror import RefUpdate


class Taken(Postponed):
    """Another host holds the lease."""


class RanElsewhere(Blocked):
    """The slot has had its run."""


class CallBudget(Protocol):
    """The part of a budget that whatever starts an engine needs. `name` is a phase's, or that of its repair."""

    def engine_settings(self) -> EngineSettings:
        """The engine, with its limits lowered to what is left. Raises `budget-spent` when nothing is."""

    def reserve(self, name: str, phase: Phase) -> None:
        """Book a try and the call's whole limit, before the engine starts."""

    def settle(self, name: str, record: Record) -> None:
        """Replace the reservation with what the call used."""


class Budget(CallBudget, Protocol):
    def begin_phase(self, engine: EngineSettings, brief_digest: str | None) -> None:
        """Later calls are this engine's."""

    def cancel_unused(self) -> None:
        """Drop a reservation whose engine never started."""


@dataclass(frozen=True)
class NoCalls:
    """The budget of an executor that only checks its engine or runs gates."""

    engine: EngineSettings

    def engine_settings(self) -> EngineSettings:
        return self.engine

    def reserve(self, name: str, phase: Phase) -> None:
        raise AssertionError(f"{name} has no budget for a call")

    def settle(self, name: str, record: Record) -> None:
        raise AssertionError(f"{name} has no budget for a call")


class Claim(Protocol):
    """One host's right to work on a repository. Until it is acquired, checking and releasing it do nothing."""

    def acquire(self, *, publishing: bool) -> None:
        """Raises `Taken`, or `RanElsewhere` unless the run is only `publishing`. Safe to repeat."""

    def check(self) -> None:
        """Raise if another host has taken over."""

    def push(self, branch: RefUpdate) -> bool:
        """Push only while the claim is held. False if the branch is not where it was expected."""

    def release(self, *, finished: bool) -> None:
        """`finished` tells other hosts that the slot has had its run."""
