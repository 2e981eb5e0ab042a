"""What the dashboard and the `fleet` views show, wherever it was read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from touchstone.core.answers import Value
from touchstone.core.hub.fleet import FleetLimits
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.report import MemberView, Moment, Tally
from touchstone.core.reporting.spread import Spread

RECENT_DAYS = 30
CHARTED_DAYS = 56


class QueueEntry(Value):
    member: str
    loop: str
    since: Moment


class FleetUse(Value):
    """How much of each limit is used. `spent_usd` has the calls in progress at their limits."""

    limits: FleetLimits
    spent_usd: float
    spent_tokens: int
    open_pull_requests: int
    running: tuple[QueueEntry, ...]
    waiting: int
    next_up: tuple[QueueEntry, ...]
    """The first few of the waiting loops, in the order in which they get their turn."""
    awaited: tuple[str, ...] = ()
    """The first few members that a new hub must hear from before it starts a run."""

    @property
    def summary(self) -> str:
        limits = self.limits
        return (
            f"This month: ${self.spent_usd:,.2f} of ${limits.monthly_usd:,.2f}. "
            f"Open pull requests: {self.open_pull_requests} of {limits.max_open_pull_requests}. "
            f"Running: {len(self.running)} of {limits.max_parallel_runs}. Waiting: {self.waiting}."
        ) + (f" No run starts until the hub has heard from {', '.join(self.awaited)}." if self.awaited else "")


@dataclass(frozen=True)
class Overview:
    """`use` and `spread` are None without a hub.

    In the overview of a whole fleet, a report may have only its latest runs, and its tallies added up over the days
    that were asked for. Charts therefore read `daily`, which has all the members' tallies of `CHARTED_DAYS`.
    """

    members: Sequence[MemberView]
    daily: Sequence[Tally]
    use: FleetUse | None = None
    spread: Spread | None = None

    @classmethod
    def of_whole_reports(cls, members: Sequence[MemberView]) -> "Overview":
        return cls(members, [tally for member in members if member.report for tally in member.report.tallies])


class OverviewSource(Protocol):
    def overview(self, member: str | None = None) -> Overview:
        """Every member, with the tallies of `RECENT_DAYS`; or the one that is named, or none if it is unknown."""

    def change(self, member: str, finding: str) -> ChangeDetail | None: ...

    def assignment(self, id: str) -> Spread:
        """Only the shared rule or the campaign with this id, and its members."""
