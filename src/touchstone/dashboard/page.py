"""Renders the page from the members' views. Chart lengths are percentages, so that a chart fits any width."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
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
from touchstone.system.secrets import safe_to_show
from touchstone.system.templates import render

_RUNS_LISTED = 50
_TEXT_LIMIT = 500
DAYS = 30
_WEEKS = 8
TIMELINE = timedelta(days=7)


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
        totals=total(members, first_day(now)),
        days=DAYS,
        timeline_days=TIMELINE.days,
        spend=spend_chart(members, now),
        merges=merge_chart(members, now),
        ago=partial(_ago, now=now),
        text=_text,
        is_link=_is_link,
    )


def _member_row(member: MemberView, now: datetime) -> _Row:
    if member.report is None:
        return _Row(member.name, member.health)
    spend = total([member], first_day(now))
    return _row(member.name, member.health, member.report, member.report.loops, spend, now)


def _loop_rows(member: MemberView, now: datetime) -> list[_Row]:
    if member.report is None:
        return []
    spend = totals_by("loop", [member], first_day(now))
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
    """Whether every problem belongs to particular loops. Others, such as a revoked token, stop all the loops."""
    return member.health == "failing" and sum(bool(repair.loops) for repair in member.repairs) == len(member.problems)


def _row(name: str, health: str, report: Report, loops: Sequence[LoopSummary], spend: Totals, now: datetime) -> _Row:
    last = max((loop.last_run for loop in loops if loop.last_run), key=lambda run: run.finished_at, default=None)
    waiting = open_pull_requests(report)
    return _Row(name, health, timeline(report.runs, now), last, _next_run(loops, now), waiting, spend.cost_text)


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


@dataclass(frozen=True)
class Bar:
    label: str
    value: str
    height: float
    unknown: bool = False


@dataclass(frozen=True)
class Chart:
    """`top` and `middle` name the grid lines. There are no bars when there is nothing to draw."""

    top: str
    middle: str
    bars: list[Bar]


def first_day(now: datetime) -> date:
    return now.date() - timedelta(days=DAYS - 1)


def spend_chart(members: Sequence[MemberView], now: datetime) -> Chart:
    found = totals_by("day", members, first_day(now))
    days = {day: found.get(str(day), Totals.of([])) for day in (first_day(now) + timedelta(n) for n in range(DAYS))}
    top = _round_up(max(totals.priced_cost_usd for totals in days.values()))
    bars = [
        Bar(_label(day), totals.cost_text, 100 * totals.priced_cost_usd / top, totals.cost_usd is None)
        for day, totals in days.items()
    ]
    return Chart(_dollars(top), _dollars(top / 2), bars if any(bar.height or bar.unknown for bar in bars) else [])


def merge_chart(members: Sequence[MemberView], now: datetime) -> Chart:
    tallies = [tally for member in members if member.report for tally in member.report.tallies]
    starts = (now.date() - timedelta(days=7 * back - 1) for back in range(_WEEKS, 0, -1))
    weeks = {start: Totals.of([t for t in tallies if 0 <= (t.day - start).days < 7]) for start in starts}
    bars = [_merge_bar(_label(start), totals) for start, totals in weeks.items()]
    return Chart("100%", "50%", bars if any(bar.height for bar in bars) else [])


def timeline(runs: Iterable[RunSummary], now: datetime) -> list[tuple[float, RunSummary]]:
    """Each recent run with its position. Failed and blocked runs come last, so that they are drawn on top."""
    placed = ((min(100, 100 - 100 * ((now - run.started_at) / TIMELINE)), run) for run in runs)
    return sorted((mark for mark in placed if mark[0] >= 0), key=lambda mark: mark[1].outcome in ("failed", "blocked"))


def _merge_bar(label: str, totals: Totals) -> Bar:
    if totals.merge_rate is None:
        return Bar(label, "none decided", 0)
    value = f"{totals.merge_rate:.0%} ({totals.merged} of {totals.merged + totals.declined})"
    # The minimum height makes a week when all were declined look different from a week with no decisions.
    return Bar(label, value, max(2, 100 * totals.merge_rate))


def _round_up(value: float) -> float:
    value = max(value, 0.1)
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= value)


def _dollars(value: float) -> str:
    return f"${value:,.2f}".removesuffix(".00")


def _label(day: date) -> str:
    return f"{day:%b} {day.day}"
