"""What keeps a run within its own and its fleet's limits, and keeps two hosts from making the same run."""

from dataclasses import dataclass
from typing import Protocol

from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.job import Job
from touchstone.core.phase_graph import Phase
from touchstone.core.run_state import OpenRun, Verified
from touchstone.ports.engine import Record
from touchstone.system.mirror import RefUpdate


class Taken(Postponed):
    """Another host holds the lease or the lock."""


class RanElsewhere(Blocked):
    """A run has already been made for this slot."""


class CallBudget(Protocol):
    """The part of a budget that whatever starts an engine needs. `name` is a phase's, or that of its repair."""

    def engine_settings(self) -> EngineSettings:
        """The engine, with its limits lowered to what is left or was reserved. Raises `budget-spent`."""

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


class AdvisoryLock(Protocol):
    """Keeps other hosts and agents from paying for the same work. Unlike a `Claim`, it does not guard publishing."""

    def take(self) -> None:
        """Raises `Taken` or `RanElsewhere`, or `Transient` if it cannot tell."""

    def keep(self, seconds: float) -> None:
        """Make a lock that was taken last for a step that may take this long. It never stops the run."""

    def end(self, *, done: bool) -> None:
        """`done` keeps others away for the rest of the period. Otherwise the work is free again."""


class NoLock:
    """The `AdvisoryLock` of a run that needs none."""

    def take(self) -> None:
        pass

    def keep(self, seconds: float) -> None:
        pass

    def end(self, *, done: bool) -> None:
        pass


class Turn(Protocol):
    """One run's share of its fleet's machine and queue. Every method but `release` raises `Postponed` to refuse."""

    def take(self, state: OpenRun) -> None:
        """Before any of the repository's code runs. Safe to repeat."""

    def check(self, seconds: float) -> None:
        """Keep the turn for a step that may take this long."""

    def take_place(self, state: Verified) -> None:
        """Give back the turn, and take a place among the open pull requests.

        On Actions, that is saved before the publishing job starts.
        """

    def release(self) -> None: ...


class FleetMoney(Protocol):
    def check_money(self) -> None:
        """Raise if the fleet's budget was gone when the last call ended."""

    def reserve(self, usd: float, tokens: int) -> tuple[str, float, int]:
        """The reservation's id, and what it allows, which may be less. Raises `Postponed` to refuse."""

    def note_booked(self, call: str) -> None:
        """Call it in the transaction that books the call."""

    def note_cancelled(self, call: str) -> None: ...

    def settle(self) -> None:
        """Call it once the ledger has what the call used."""


class Membership(Protocol):
    """What a wake asks of its fleet."""

    def begin_wake(self) -> None: ...

    def why_queued(self, job: Job) -> str | None: ...

    def end(self) -> None: ...


class NoFleet:
    """The `Turn` and the `Membership` of a repository with no hub, where nothing has to wait."""

    def take(self, state: OpenRun) -> None:
        pass

    def check(self, seconds: float) -> None:
        pass

    def take_place(self, state: Verified) -> None:
        pass

    def release(self) -> None:
        pass

    def begin_wake(self) -> None:
        pass

    def why_queued(self, job: Job) -> str | None:
        return None

    def end(self) -> None:
        pass
