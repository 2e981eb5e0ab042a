"""Renders the page of a fleet or a member, and the inbox's longer lists."""

import heapq
from collections.abc import Sequence
from datetime import datetime

from touchstone.core.hub.fleet import HUB
from touchstone.core.reporting.inbox import (
    KIND_NAMES,
    Kind,
    Row,
    cause_and_step,
    counts,
    has_not_run,
    inbox,
    rows_by_kind,
)
from touchstone.core.reporting.overview import RECENT_DAYS, Overview
from touchstone.core.reporting.report import FINE, MemberView, Report, standings
from touchstone.core.reporting.totals import total
from touchstone.dashboard.charts import TIMELINE, first_day, merge_chart, spend_chart
from touchstone.dashboard.members import loop_rows, member_row, worst_first
from touchstone.dashboard.rendering import paged, render_html

_RUNS_LISTED = 50
_MEMBERS_ON_A_PAGE = 25
_ROWS_ON_A_PAGE = 50
_INBOX_HELPERS = {"kind_names": KIND_NAMES, "cause_and_step": cause_and_step}


def render_overview(overview: Overview, now: datetime, member: str | None, find: str, page: int) -> str:
    """`member` is the one that was asked for. `find` and `page` choose the rows of the table of members."""
    members = [each for each in overview.members if member or each.name != HUB]
    only = members[0] if len(members) == 1 and (member or not overview.use) else None
    found = worst_first(each for each in members if find.lower() in each.name.lower())
    listed, items = paged(found, page, _MEMBERS_ON_A_PAGE), inbox(overview.members)
    runs = ((each.name, run) for each in members if each.report for run in each.report.runs)
    latest = heapq.nlargest(_RUNS_LISTED, runs, key=lambda pair: pair[1].started_at)
    return render_html(
        "dashboard",
        now,
        **_INBOX_HELPERS,
        only=only,
        chosen=member,
        members=members,
        fine=sum(each.health in FINE for each in members),
        unreported=sum(each.report is None for each in members),
        is_new=member != HUB and has_not_run(members),
        first_loop=_first_loop(members),
        counts=counts(items),
        inbox=rows_by_kind(items),
        use=None if member else overview.use,
        spread=None if member else overview.spread,
        find=find,
        listed=listed,
        rows=loop_rows(only, now) if only else [member_row(each, now) for each in listed.entries],
        changes=_changes(only.report) if only and only.report else {},
        runs=latest,
        levels=[(each.name, *pair) for each in listed.entries for pair in standings(each.report).items()],
        totals=total(members, first_day(now)),
        days=RECENT_DAYS,
        timeline_days=TIMELINE.days,
        spend=spend_chart(overview.daily, now),
        merges=merge_chart(overview.daily, now),
    )


def render_inbox(
    overview: Overview, now: datetime, member: str | None, kind: Kind, cause: str | None, page: int
) -> str:
    """All the rows of one kind, or with `cause`, a row for each member that has it."""
    items = inbox(overview.members)
    if cause:
        rows = [Row(item, [item.member]) for item in items if item.cause == cause and item.member != HUB]
    else:
        rows = rows_by_kind(items).get(kind, [])
    listed = paged(rows, page, _ROWS_ON_A_PAGE)
    values = {"chosen": member, "kind": kind, "cause": cause, "counts": counts(items), "listed": listed}
    return render_html("dashboard-inbox", now, **_INBOX_HELPERS, **values)


def _first_loop(members: Sequence[MemberView]) -> str:
    return next((loop.name for each in members[:1] if each.report for loop in each.report.loops), "LOOP")


def _changes(report: Report) -> dict[str, str]:
    """A line for each change, newest first. A report has the titles of open ones, and only the runs of the others."""
    lines: dict[str, str] = {}
    for run in report.runs:
        if run.finding and run.outcome != "no_change":
            lines.setdefault(run.finding, run.detail.partition("\n")[0])
    return dict(list((lines | {found.id: found.title for found in report.findings}).items())[:_RUNS_LISTED])
