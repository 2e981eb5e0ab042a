"""Adds up tokens, cost and merge rate over members' reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Literal

from touchstone.core.reporting.report import MemberView, Tally

Grouping = Literal["member", "loop", "engine", "day"]


@dataclass(frozen=True)
class Totals:
    tokens: int
    unpriced_tokens: int
    priced_cost_usd: float
    opened: int
    merged: int
    declined: int
    reverted: int = 0

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "Totals":
        # One pass, as a large fleet has tens of thousands of tallies.
        tokens = unpriced_tokens = opened = merged = declined = reverted = 0
        cost_usd: float = 0
        for tally in tallies:
            tokens += tally.tokens
            unpriced_tokens += tally.unpriced_tokens
            cost_usd += tally.cost_usd
            opened += tally.opened
            merged += tally.merged
            declined += tally.declined
            reverted += tally.reverted
        return cls(tokens, unpriced_tokens, round(cost_usd, 6), opened, merged, declined, reverted)

    @property
    def cost_usd(self) -> float | None:
        """The whole cost; None if some tokens have no known price."""
        return None if self.unpriced_tokens else self.priced_cost_usd

    @property
    def merge_rate(self) -> float | None:
        """Of the pull requests that were merged or declined, the share that stayed merged; None if there are none."""
        return self.kept / (self.merged + self.declined) if self.merged + self.declined else None

    @property
    def kept(self) -> int:
        return max(self.merged - self.reverted, 0)

    @property
    def cost_per_merged_usd(self) -> float | None:
        return self.cost_usd / self.merged if self.merged and self.cost_usd is not None else None

    @property
    def cost_text(self) -> str:
        if self.cost_usd is not None:
            return f"${self.cost_usd:,.2f}"
        return f"${self.priced_cost_usd:,.2f} + unknown" if self.priced_cost_usd else "unknown"

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {name: getattr(self, name) for name in ("cost_usd", "merge_rate", "cost_per_merged_usd")}


@dataclass(frozen=True)
class BriefVersion:
    loop: str
    phase: str
    brief: str
    calls: int
    first_used: datetime
    last_used: datetime
    totals: Totals

    def as_json(self) -> dict[str, object]:
        names = {"loop": self.loop, "phase": self.phase, "brief": self.brief, "calls": self.calls}
        used = {"first_used": self.first_used.isoformat(), "last_used": self.last_used.isoformat()}
        return {**names, **used, **self.totals.as_json()}


def brief_versions(members: Iterable[MemberView], since: date) -> list[BriefVersion]:
    """Totals for each version of each phase's brief, sorted by loop and phase, oldest first."""
    groups = defaultdict(list)
    for tally in (each for m in members if m.report for each in m.report.briefs if each.day >= since):
        groups[tally.loop, tally.phase, tally.brief].append(tally)
    versions = (
        BriefVersion(
            *key,
            calls=sum(tally.calls for tally in tallies),
            first_used=min(tally.first_used for tally in tallies),
            last_used=max(tally.last_used for tally in tallies),
            totals=Totals.of(tallies),
        )
        for key, tallies in groups.items()
    )
    return sorted(versions, key=lambda version: (version.loop, version.phase, version.first_used))


def total(members: Iterable[MemberView], since: date) -> Totals:
    return Totals.of([tally for _, tally in _tallies(members, since)])


def totals_by(grouping: Grouping, members: Iterable[MemberView], since: date) -> dict[str, Totals]:
    groups = defaultdict(list)
    for member, tally in _tallies(members, since):
        groups[member if grouping == "member" else str(getattr(tally, grouping))].append(tally)
    return {name: Totals.of(groups[name]) for name in sorted(groups)}


def _tallies(members: Iterable[MemberView], since: date) -> list[tuple[str, Tally]]:
    return [(m.name, tally) for m in members if m.report for tally in m.report.tallies if tally.day >= since]
