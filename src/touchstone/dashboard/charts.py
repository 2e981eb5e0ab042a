"""The numbers behind the charts. Lengths are percentages, so that a chart fits any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from touchstone.core.reporting.report import MemberView, RunSummary
from touchstone.core.reporting.totals import Totals, totals_by

DAYS = 30
_WEEKS = 8
TIMELINE = timedelta(days=7)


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
    """Each recent run and its place. Trouble comes last, so that it is drawn on top."""
    placed = ((min(100, 100 - 100 * ((now - run.started_at) / TIMELINE)), run) for run in runs)
    return sorted((mark for mark in placed if mark[0] >= 0), key=lambda mark: mark[1].outcome in ("failed", "blocked"))


def _merge_bar(label: str, totals: Totals) -> Bar:
    if totals.merge_rate is None:
        return Bar(label, "none decided", 0)
    value = f"{totals.merge_rate:.0%} ({totals.merged} of {totals.merged + totals.declined})"
    # A sliver tells a week of refusals from a week with no decision.
    return Bar(label, value, max(2, 100 * totals.merge_rate))


def _round_up(value: float) -> float:
    value = max(value, 0.1)
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= value)


def _dollars(value: float) -> str:
    return f"${value:,.2f}".removesuffix(".00")


def _label(day: date) -> str:
    return f"{day:%b} {day.day}"
