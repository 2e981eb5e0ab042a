"""Holds a repository to its budgets. Each engine call is booked before it starts, and settled when it ends."""

import math
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from touchstone.config.schema import EngineSettings, Settings
from touchstone.core.container import hub_url
from touchstone.core.errors import Postponed
from touchstone.core.job import Job
from touchstone.core.phase_graph import Phase
from touchstone.core.run_state import Attempt
from touchstone.ports.coordination import FleetMoney
from touchstone.ports.engine import Record
from touchstone.state.ledger import Call, Ledger
from touchstone.state.store import Store
from touchstone.system import clock


def within_budget(engine: EngineSettings, settings: Settings, ledger: Ledger) -> EngineSettings:
    """The engine, with no call allowed more than is left. Refuses when nothing is."""
    if not engine.spec.metered:
        return engine
    today = clock.now().astimezone(ZoneInfo(settings.timezone)).replace(hour=0, minute=0, second=0)
    month = today.replace(day=1)
    # A period has an end too, so that a call which was stamped by a wrong clock does not count in every month.
    daily = ledger.spent_between(today, today + timedelta(days=1))
    monthly = ledger.spent_between(month, (month + timedelta(days=31)).replace(day=1))
    left = {"tokens": math.inf, "usd": math.inf}
    scopes = {"daily": daily, "monthly": monthly} | ({} if hub_url() else {"fleet_share": monthly})
    for scope, spent in scopes.items():
        for unit, used in zip(left, spent, strict=True):
            if unit == "usd" and engine.is_free:
                continue
            if (limit := getattr(settings.budget, f"{scope}_{unit}")) is not None:
                left[unit] = min(left[unit], round(limit - used, 6))
            if left[unit] <= 0:
                raise _spent(scope, unit, used, limit)
    return capped(engine, left["usd"], left["tokens"])


def capped(engine: EngineSettings, dollars: float, tokens: float) -> EngineSettings:
    each = engine.budget
    caps = {"audit": min(each.audit, dollars), "review": min(each.review, dollars)}
    caps |= {"audit_tokens": min(each.audit_tokens, tokens), "review_tokens": min(each.review_tokens, tokens)}
    return engine.model_copy(update={"budget": each.model_copy(update=caps)})


def _spent(scope: str, unit: str, used: float, limit: float) -> Postponed:
    amount = f"${used:.2f}" if unit == "usd" else f"{used:,} tokens"
    period = "daily" if scope == "daily" else "monthly"
    key = f"budget.{scope}_{unit}"
    if limit <= 0:
        return Postponed("budget-spent", f"the {period} budget is zero; raise {key}").caused_by("no-budget")
    return Postponed("budget-spent", f"the {period} budget is spent ({amount}); wait, or raise {key}")


class _Booking(NamedTuple):
    row: int
    engine: EngineSettings
    reservation: str | None


class LocalBudget:
    """The engine calls of one run. If the runner is killed during one, its try and all its money stay booked."""

    def __init__(self, store: Store, job: Job, attempt: Attempt, fleet: FleetMoney | None = None) -> None:
        self._store, self._job, self._attempt, self._fleet = store, job, attempt, fleet
        self._engine: EngineSettings | None = None
        self._brief: str | None = None
        self._open: _Booking | None = None

    def begin_phase(self, engine: EngineSettings, brief_digest: str | None) -> None:
        self._engine, self._brief = engine, brief_digest

    def engine_settings(self) -> EngineSettings:
        if self._open:
            return self._open.engine
        settings = self._store.repository.settings
        engine = self._engine or settings.engine_of(self._job.loop)
        if self._fleet and engine.spec.metered:
            self._fleet.check_money()
        return within_budget(engine, settings, self._store.ledger)

    def reserve(self, name: str, phase: Phase) -> None:
        engine, ledger, reservation = self.engine_settings(), self._store.ledger, None
        each = engine.budget
        most = (each.review_tokens, each.review) if phase.output == "verdict" else (each.audit_tokens, each.audit)
        tokens, dollars = most if engine.spec.metered else (0, 0.0)
        dollars = 0.0 if engine.is_free else dollars
        if self._fleet and engine.spec.metered:
            reservation, dollars, tokens = self._fleet.reserve(dollars, tokens)
            engine = capped(engine, dollars, tokens)
        call = Call(name, engine.name, engine.model, self._brief, reservation)
        with self._store.transaction():
            row = ledger.book_call(self._attempt.run, self._job.loop, call, tokens=tokens, dollars=dollars)
            self._book_try()
            if self._fleet and reservation:
                self._fleet.note_booked(reservation)
        self._open = _Booking(row, engine, reservation)

    def settle(self, name: str, record: Record) -> None:
        """A call whose cost is unknown, as when its host was lost, stays booked in full."""
        attempt, booking, self._open = self._attempt, self._open, None
        attempt.called_engine = True
        attempt.spent_tokens |= record.usage.tokens > 0
        if booking and record.usage.cost_usd is not None:
            self._store.ledger.settle_call(booking.row, record.usage)
        self._store.repository.state.keep_log(f"{attempt.run:06}-{self._job.loop}-{name}", record.transcript)
        if self._fleet and booking and booking.reservation:
            self._fleet.settle()

    def cancel_unused(self) -> None:
        """A phase on another machine is booked before it is known whether it needs its engine."""
        booking, self._open = self._open, None
        if booking:
            with self._store.transaction():
                self._store.ledger.cancel_call(booking.row)
                if self._fleet and booking.reservation:
                    self._fleet.note_cancelled(booking.reservation)

    def _book_try(self) -> None:
        """Uses up a queued job's request, and counts a follow-up. A scheduled run's try was counted when it started."""
        attempt, ledger, follow_up = self._attempt, self._store.ledger, self._job.follow_up
        if attempt.request:
            self._store.jobs.drop_request(attempt.request)
        if follow_up and not attempt.booked_follow_up and (revised := ledger.finding(follow_up.finding)):
            ledger.save_finding(replace(revised, follow_ups=revised.follow_ups + 1))
            attempt.booked_follow_up = True
