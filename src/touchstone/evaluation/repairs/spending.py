"""Holds an evaluation to its budget. Each call is written down before it starts, so a kill loses no spending."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from touchstone.config.schema import EngineSettings
from touchstone.coordination.local_budget import capped
from touchstone.core.errors import Postponed
from touchstone.core.phase_graph import Phase
from touchstone.core.usage import Usage
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.line_files import append_line, drop_partial_line
from touchstone.ports.engine import Record

SPENDING = "spending.jsonl"


@dataclass(frozen=True)
class CostLimits:
    """The most that each attempt can cost; None for one whose engine is not metered."""

    limits: Sequence[float | None]

    @property
    def most_usd(self) -> float:
        return sum(filter(None, self.limits))

    def sentence(self, budget: float | None) -> str:
        unmetered = sum(limit is None for limit in self.limits)
        parts = [f"Attempts: {len(self.limits):,}."]
        if unmetered < len(self.limits):
            lower = budget is not None and budget < self.most_usd
            parts.append(f"Their engines' own limits allow ${self.most_usd:,.2f} at most.")
            parts += [f"The budget stops them at ${budget:,.2f}."] if lower else []
        if unmetered:
            parts.append(f"A command is the engine in {unmetered:,}, and what it spends is not counted or limited.")
        return " ".join(parts)

    def require(self, budget: float | None) -> None:
        if budget is None and self.most_usd:
            message = f"{self.sentence(None)} Nothing was spent. Say how much it may spend, with --budget USD"
            raise Refused(Diagnostic("budget_missing", message))


class Spending:
    """A call has two lines: its limit, and then its cost. One that was killed has only the first."""

    def __init__(self, run: Folder, limit: float | None) -> None:
        self._run, self._limit = run, math.inf if limit is None else limit
        drop_partial_line(run, SPENDING)
        entries = map(json.loads, run.read(SPENDING).splitlines() if run.has(SPENDING) else ())
        self._calls: dict[int, float] = {entry["call"]: entry["usd"] for entry in entries}

    @property
    def spent(self) -> float:
        return sum(self._calls.values())

    @property
    def left(self) -> float:
        return round(self._limit - self.spent, 6)

    def book(self, dollars: float, purpose: str) -> int:
        call = max(self._calls, default=0) + 1
        self._write(call, dollars, "booked", purpose)
        return call

    def settle(self, call: int, dollars: float, purpose: str) -> None:
        self._write(call, dollars, "settled", purpose)

    def _write(self, call: int, dollars: float, state: str, purpose: str) -> None:
        self._calls[call] = dollars
        append_line(self._run, SPENDING, json.dumps({"call": call, "usd": dollars, "state": state, "for": purpose}))


@dataclass
class AttemptBudget:
    """One attempt's calls. It `was_cut` if the evaluation's budget, and not the system's own limit, ended one."""

    spending: Spending
    purpose: str
    engine: EngineSettings
    usage: Usage = field(default_factory=Usage)
    transcripts: list[tuple[str, str]] = field(default_factory=list)
    is_metered: bool = True
    """Nothing counts what a command spends, so after a call to one the cost is unknown, and not zero."""
    was_cut: bool = False
    was_rejected: bool = False
    """Whether the endpoint rejected the last request of the latest call."""
    is_lowered: bool = False
    """Whether the latest call had less than its own limit."""
    _open: tuple[int, float, EngineSettings] | None = None

    def begin_phase(self, engine: EngineSettings, brief_digest: str | None) -> None:
        self.engine = engine

    def engine_settings(self) -> EngineSettings:
        if not self.engine.spec.metered or self.engine.is_free:
            return self.engine
        if self._open:
            return self._open[2]
        if self.spending.left <= 0:
            self.was_cut = True
            raise Postponed("budget-spent", "the evaluation's budget is spent")
        return capped(self.engine, self.spending.left, math.inf)

    def reserve(self, name: str, phase: Phase) -> None:
        if (engine := self.engine_settings()).spec.metered:
            own, most = (
                b.review if phase.output == "verdict" else b.audit for b in (self.engine.budget, engine.budget)
            )
            self.is_lowered, most = most < own, 0 if engine.is_free else most
            self._open = self.spending.book(most, f"{self.purpose} {name}"), most, engine

    def settle(self, name: str, record: Record) -> None:
        booking, self._open, cost = self._open, None, record.usage.cost_usd
        self.usage += record.usage
        self.was_rejected = record.was_rejected
        self.is_metered &= booking is not None
        self.transcripts.append((name, record.transcript))
        if booking and cost is not None:
            self.spending.settle(booking[0], cost, f"{self.purpose} {name}")
            self.was_cut |= self.is_lowered and cost >= booking[1]

    def cancel_unused(self) -> None:
        """Every call here is booked as it starts."""
