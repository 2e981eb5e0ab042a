"""The charts' shapes. Lengths are percentages, so that a chart fits any width."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from touchstone.core.reporting.overview import CHARTED_DAYS, RECENT_DAYS
from touchstone.core.reporting.report import RunSummary, Tally
from touchstone.core.reporting.totals import Totals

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
    return now.date() - timedelta(days=RECENT_DAYS - 1)


def spend_chart(daily: Iterable[Tally], now: datetime) -> Chart:
    days = _periods(daily, now, RECENT_DAYS, 1)
    top = _round_up(max(totals.priced_cost_usd for totals in days.values()))
    bars = [
        Bar(_label(day), totals.cost_text, 100 * totals.priced_cost_usd / top, totals.cost_usd is None)
        for day, totals in days.items()
    ]
    return Chart(_dollars(top), _dollars(top / 2), bars if any(bar.height or bar.unknown for bar in bars) else [])


def merge_chart(daily: Iterable[Tally], now: datetime) -> Chart:
    weeks = _periods(daily, now, CHARTED_DAYS // 7, 7)
    bars = [_merge_bar(_label(start), totals) for start, totals in weeks.items()]
    return Chart("100%", "50%", bars if any(bar.height for bar in bars) else [])


def timeline(runs: Iterable[RunSummary], now: datetime) -> list[tuple[float, RunSummary]]:
    """Each recent run with its position. Failed and blocked runs come last, so that they are drawn on top."""
    placed = ((min(100, 100 - 100 * ((now - run.started_at) / TIMELINE)), run) for run in runs)
    return sorted((mark for mark in placed if mark[0] >= 0), key=lambda mark: mark[1].outcome in ("failed", "blocked"))


def _periods(daily: Iterable[Tally], now: datetime, count: int, days: int) -> dict[date, Totals]:
    """The totals of the last `count` periods, by their first days."""
    first, groups = now.date() - timedelta(count * days - 1), defaultdict(list)
    for tally in daily:
        groups[(tally.day - first).days // days].append(tally)
    return {first + timedelta(number * days): Totals.of(groups[number]) for number in range(count)}


def _merge_bar(label: str, totals: Totals) -> Bar:
    if totals.merge_rate is None:
        return Bar(label, "none decided", 0)
    value = f"{totals.merge_rate:.0%} ({totals.kept} of {totals.merged + totals.declined})"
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
