"""The page, as a function of the members' views."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from touchstone.core import sanitize
from touchstone.core.reporting.inbox import inbox
from touchstone.core.reporting.report import (
    FINE,
    LoopSummary,
    MemberView,
    Report,
    RunSummary,
    next_due,
    open_pull_requests,
)
from touchstone.core.reporting.totals import Totals, total, totals_by
from touchstone.dashboard import charts
from touchstone.system.secrets import safe_to_show
from touchstone.system.templates import render

_RUNS_LISTED = 50
_TEXT_LIMIT = 500


@dataclass(frozen=True)
class _Row:
    """A member, or one loop of the only member. `open` and `spend` are unknown without a report."""

    name: str
    health: str
    marks: Sequence[tuple[float, RunSummary]] = ()
    last_run: RunSummary | None = None
    next_run: str = "unknown"
    open: int | None = None
    spend: str = "unknown"


def render_page(members: Sequence[MemberView], now: datetime, *, filtered: bool = False) -> str:
    only = members[0] if len(members) == 1 else None
    rows = _loop_rows(only, now) if only else [_member_row(member, now) for member in members]
    runs = [(member.name, run) for member in members if member.report for run in member.report.runs]
    return render(
        "dashboard.html.j2",
        now=now,
        only=only,
        filtered=filtered,
        members=members,
        fine=sum(member.health in FINE for member in members),
        silent=sum(member.report is None for member in members),
        items=inbox(members),
        rows=sorted(rows, key=lambda row: (row.health in FINE, row.health == "healthy", row.name)),
        runs=sorted(runs, key=lambda pair: pair[1].started_at, reverse=True)[:_RUNS_LISTED],
        totals=total(members, charts.first_day(now)),
        days=charts.DAYS,
        timeline_days=charts.TIMELINE.days,
        spend=charts.spend_chart(members, now),
        merges=charts.merge_chart(members, now),
        ago=partial(_ago, now=now),
        text=_text,
        is_link=_is_link,
    )


def _member_row(member: MemberView, now: datetime) -> _Row:
    if member.report is None:
        return _Row(member.name, member.health)
    spend = total([member], charts.first_day(now))
    return _row(member.name, member.health, member.report, member.report.loops, spend, now)


def _loop_rows(member: MemberView, now: datetime) -> list[_Row]:
    if member.report is None:
        return []
    spend = totals_by("loop", [member], charts.first_day(now))
    rows = []
    for loop in member.report.loops:
        otherwise = "healthy" if _only_loops_fail(member) else member.health
        health = "paused" if loop.paused else "failing" if loop.failing else otherwise
        own = member.report.model_copy(
            update={
                "runs": tuple(run for run in member.report.runs if run.loop == loop.name),
                "findings": tuple(found for found in member.report.findings if found.loop == loop.name),
            }
        )
        rows.append(_row(loop.name, health, own, [loop], spend.get(loop.name, Totals.of([])), now))
    return rows


def _only_loops_fail(member: MemberView) -> bool:
    """A fault of the whole member, such as a revoked token, stops every loop."""
    return member.health == "failing" and sum(bool(repair.loops) for repair in member.repairs) == len(member.problems)


def _row(name: str, health: str, report: Report, loops: Sequence[LoopSummary], spend: Totals, now: datetime) -> _Row:
    last = max((loop.last_run for loop in loops if loop.last_run), key=lambda run: run.finished_at, default=None)
    waiting = open_pull_requests(report)
    return _Row(name, health, charts.timeline(report.runs, now), last, _next_run(loops, now), waiting, spend.cost_text)


def _next_run(loops: Sequence[LoopSummary], now: datetime) -> str:
    due = next_due(loops)
    if due is None:
        return "paused" if any(loop.paused for loop in loops) else "by hand"
    return "due now" if due <= now else f"in {_span((due - now).total_seconds())}"


def _ago(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    return "just now" if seconds < 60 else f"{_span(seconds)} ago"


def _span(seconds: float) -> str:
    if seconds < 3600:
        return f"{max(1, seconds // 60):.0f} min"
    return f"{seconds // 3600:.0f} h" if seconds < 2 * 86400 else f"{seconds // 86400:.0f} days"


def _text(words: str) -> str:
    return sanitize.shorten(safe_to_show(words), _TEXT_LIMIT)


def _is_link(url: str) -> bool:
    return bool(re.fullmatch(r"https?://\S+", url, re.IGNORECASE)) and safe_to_show(url) == url
