"""Decides whether the fleet's limits let a run start or a call be made."""

import math
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from touchstone.core.hub.fleet import FleetLimits
from touchstone.core.hub.messages import Amount, Holdings, Refusal
from touchstone.state.database import Database
from touchstone.state.hub.members import Members
from touchstone.state.hub.queue import Queue
from touchstone.state.hub.spending import Spending
from touchstone.state.ledger import Ledger

_SLACK_SECONDS = 120


def month_of(now: float) -> str:
    return f"{datetime.fromtimestamp(now, UTC):%Y-%m}"


@dataclass(frozen=True)
class Learning:
    """A new database grants nothing until the members have said what they hold.

    A new fleet waits one wake for them. Once a member shows that there was an earlier hub, what the others have spent
    is unknown, and it waits for all of them until the month ends.
    """

    database: Database

    def begin(self, now: float) -> bool:
        """Returns whether the database is new."""
        facts = Ledger(self.database)
        if is_new := facts.fact("id") is None:
            facts.set_fact("id", secrets.token_hex(8))
            facts.set_fact("made-at", str(now))
        return is_new

    @property
    def hub_id(self) -> str:
        return Ledger(self.database).fact("id") or ""

    @property
    def has_lost_state(self) -> bool:
        return bool(Ledger(self.database).fact("lost-state"))

    def hear_first(self, holdings: Holdings) -> None:
        facts = Ledger(self.database)
        facts.set_fact("longest-wake", str(max(self._number("longest-wake"), holdings.wake_seconds)))
        if holdings.known_hub not in (None, self.hub_id):
            facts.set_fact("lost-state", "yes")

    def awaited(self, now: float, most: int = 1) -> list[str]:
        if not (unheard := Members(self.database).unheard(most)):
            return []
        if self.has_lost_state:
            return unheard if month_of(now) == month_of(self._number("made-at")) else []
        return unheard if self.is_early(now) else []

    def is_early(self, now: float) -> bool:
        """Whether a member that works may not have woken yet."""
        return now < self._number("made-at") + self._number("longest-wake") + _SLACK_SECONDS

    def _number(self, name: str) -> float:
        return float(Ledger(self.database).fact(name) or 0)


@dataclass(frozen=True)
class Room:
    """What is left of each limit at one moment."""

    limits: FleetLimits
    unheard: list[str]
    usd: float
    tokens: float
    places: int
    runs: int
    has_call_in_progress: bool

    @classmethod
    def at(cls, database: Database, limits: FleetLimits, now: float) -> "Room":
        queue = Queue(database)
        (usd, tokens), held = Spending(database).total(month_of(now)), queue.held()
        return cls(
            limits,
            Learning(database).awaited(now),
            usd=round(limits.monthly_usd - usd, 6),
            tokens=math.inf if limits.monthly_tokens is None else limits.monthly_tokens - tokens,
            places=limits.max_open_pull_requests - Members(database).pull_requests() - held.places,
            runs=limits.max_parallel_runs - held.runs,
            has_call_in_progress=queue.has_call_in_progress(),
        )

    @property
    def has_money(self) -> bool:
        return self.usd > 0 and self.tokens > 0

    @property
    def spent(self) -> Refusal | None:
        """None while a call is in progress, as it may leave part of its reservation."""
        if self.has_money or self.has_call_in_progress:
            return None
        limits = self.limits
        amount, key = (
            (f"${limits.monthly_usd:,.2f}", "usd") if self.usd <= 0 else (f"{limits.monthly_tokens:,} tokens", "tokens")
        )
        message = f"the fleet's monthly budget of {amount} is spent; wait, or raise the project's budget.monthly_{key}"
        return Refusal(code="budget-spent", message=message)

    def why_waiting(self, *, opens: bool, metered: bool) -> Refusal:
        if self.unheard:
            return self._learning()
        if metered and not self.has_money:
            return self.spent or _RESERVED
        if opens and self.places <= 0:
            most = self.limits.max_open_pull_requests
            cause = f"the fleet has {most} pull request{'s' * (most != 1)} open or on the way"
            fix = "merge or close one, or raise the project's budget.max_open_pull_requests"
            return Refusal(code="fleet-queue-full", message=f"{cause}; {fix}")
        cause = f"it waits for its turn, as budget.max_parallel_runs is {self.limits.max_parallel_runs}"
        return Refusal(code="fleet-busy", message=cause)

    def grant(self, wanted: Amount) -> Amount | Refusal:
        """A call gets less than it asks only if no reservation can free more, as a call cut short is wasted."""
        if self.unheard:
            return self._learning()
        if wanted.usd <= self.usd and wanted.tokens <= self.tokens and self.has_money:
            return wanted
        if self.has_call_in_progress:
            return _RESERVED
        return self.spent or Amount(usd=min(wanted.usd, self.usd), tokens=int(min(wanted.tokens, self.tokens)))

    def _learning(self) -> Refusal:
        # No member is named, as the answer goes to another.
        cause = "the hub is new, and waits to hear what every member has spent; `touchstone fleet status` says which"
        return Refusal(code="fleet-busy", message=cause)


_RESERVED = Refusal(code="fleet-busy", message="what is left of the fleet's budget is reserved by a call in progress")
