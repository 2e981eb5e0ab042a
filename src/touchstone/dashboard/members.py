"""The rows of the table of members, or of one member's loops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from touchstone.core.reporting.report import (
    FINE,
    Health,
    LoopSummary,
    MemberView,
    Report,
    RunSummary,
    next_due,
    open_pull_requests,
)
from touchstone.core.reporting.totals import Totals, total, totals_by
from touchstone.dashboard.charts import first_day, timeline
from touchstone.dashboard.rendering import span

_WORST_FIRST: tuple[Health, ...] = ("failing", "stuck", "down", "silent", "missing", "overdue")


@dataclass(frozen=True)
class Row:
    """A member, or one loop of the only member. `open` and `spend` are unknown without a report."""

    name: str
    health: Health
    marks: Sequence[tuple[float, RunSummary]] = ()
    last_run: RunSummary | None = None
    next_run: str = "unknown"
    open: int | None = None
    spend: str = "unknown"


def worst_first(members: Iterable[MemberView]) -> list[MemberView]:
    return sorted(members, key=lambda member: (_rank(member.health), member.name))


def _rank(health: Health) -> tuple[bool, bool, int]:
    place = _WORST_FIRST.index(health) if health in _WORST_FIRST else len(_WORST_FIRST)
    return health in FINE, health == "healthy", place


def member_row(member: MemberView, now: datetime) -> Row:
    if member.report is None:
        return Row(member.name, member.health)
    spend = total([member], first_day(now))
    return _row(member.name, member.health, member.report, member.report.loops, spend, now)


def loop_rows(member: MemberView, now: datetime) -> list[Row]:
    if member.report is None:
        return []
    spend = totals_by("loop", [member], first_day(now))
    rows = []
    for loop in member.report.loops:
        otherwise: Health = "healthy" if _only_loops_fail(member) else member.health
        health: Health = "paused" if loop.paused else "failing" if loop.failing else otherwise
        own = member.report.model_copy(
            update={
                "runs": tuple(run for run in member.report.runs if run.loop == loop.name),
                "findings": tuple(found for found in member.report.findings if found.loop == loop.name),
            }
        )
        rows.append(_row(loop.name, health, own, [loop], spend.get(loop.name, Totals.of([])), now))
    return sorted(rows, key=lambda row: (_rank(row.health), row.name))


def _only_loops_fail(member: MemberView) -> bool:
    """Whether every problem belongs to particular loops. Others, such as a revoked token, stop all the loops."""
    return member.health == "failing" and sum(bool(repair.loops) for repair in member.repairs) == len(member.problems)


def _row(name: str, health: Health, report: Report, loops: Sequence[LoopSummary], spend: Totals, now: datetime) -> Row:
    last = max((loop.last_run for loop in loops if loop.last_run), key=lambda run: run.finished_at, default=None)
    waiting = open_pull_requests(report)
    return Row(name, health, timeline(report.runs, now), last, _next_run(loops, now), waiting, spend.cost_text)


def _next_run(loops: Sequence[LoopSummary], now: datetime) -> str:
    due = next_due(loops)
    if due is None:
        return "paused" if any(loop.paused for loop in loops) else "by hand"
    return "due now" if due <= now else f"in {span((due - now).total_seconds())}"
