"""Prints `usage` and `inbox`, for one repository or for a fleet."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta

from touchstone.cli import options, output
from touchstone.cli.tables import say_table
from touchstone.core.reporting.inbox import Item, inbox
from touchstone.core.reporting.report import REPORTED_DAYS, MemberView
from touchstone.core.reporting.totals import BriefVersion, Grouping, Totals, brief_versions, total, totals_by
from touchstone.system import clock

_GROUPINGS: tuple[Grouping, ...] = ("member", "loop", "engine")
_FIGURES = ("Tokens", "Cost", "Opened", "Merged", "Merge rate", "Cost per merge")


def add_usage_options(parser: ArgumentParser) -> None:
    days = options.whole_number(1, REPORTED_DAYS)
    parser.add_argument("--days", type=days, default=30, metavar="N", help="the last N days (default: %(default)s)")
    parser.add_argument("--by", choices=(*_GROUPINGS, "brief"), help="only this table; brief compares versions")


def answer_usage(args: Namespace, members: Sequence[MemberView], code: int = 0) -> int:
    since = clock.now().date() - timedelta(days=args.days - 1)
    tables = {by: totals_by(by, members, since) for by in _GROUPINGS if args.by in (None, by)}
    versions = brief_versions(members, since) if args.by == "brief" else []
    everything = total(members, since)
    if args.json:
        groups = {f"by_{by}": [{by: name, **t.as_json()} for name, t in rows.items()] for by, rows in tables.items()}
        if args.by == "brief":
            groups["by_brief"] = [version.as_json() for version in versions]
        unread = [member.name for member in members if member.report is None]
        facts = {"since": since.isoformat(), "total": everything.as_json(), **groups, "unread": unread}
        return output.answer(args, facts, code=code)
    read = sum(member.report is not None for member in members)
    figures = f"{everything.tokens:,} tokens; cost: {everything.cost_text}" if read else "unknown"
    output.say(
        f"Since {since}: {figures}" + (f" (from {read} of {len(members)} members)" if read < len(members) else "")
    )
    for by, rows in tables.items():
        if rows:
            output.say()
            headings = (by.title(), *_FIGURES)
            say_table(headings, ((name, *_figures(totals)) for name, totals in rows.items()))
    if versions:
        output.say()
        names = ("Loop", "Phase", "Brief", "First used", "Last used", "Calls")
        say_table((*names, *_FIGURES, "Closed"), map(_version_row, versions))
    return code


def answer_inbox(args: Namespace, members: Sequence[MemberView], code: int = 0) -> int:
    items = inbox(members)
    if args.json or not items:
        listed = [asdict(item) | {"since": item.since and item.since.isoformat()} for item in items]
        return output.answer(args, {"items": listed}, "Nothing waits for you.", code=code)
    rows = ((i.kind, i.member, i.finding or "", i.risk or "", i.proof or "", _what(i), i.url or "") for i in items)
    say_table(("To do", "Member", "Finding", "Risk", "Proof", "What", "Pull request"), rows)
    return code


def _what(item: Item) -> str:
    return f"{item.title}\n{'Next: ' if item.kind == 'repair' else ''}{item.next}" if item.next else item.title


def _version_row(version: BriefVersion) -> tuple[str, ...]:
    used = (str(version.first_used.date()), str(version.last_used.date()), str(version.calls))
    return version.loop, version.phase, version.brief, *used, *_figures(version.totals), str(version.totals.declined)


def _figures(totals: Totals) -> tuple[str, ...]:
    rate, each = totals.merge_rate, totals.cost_per_merged_usd
    per_merge = "-" if not totals.merged else "unknown" if each is None else f"${each:,.2f}"
    counts = (f"{totals.tokens:,}", totals.cost_text, str(totals.opened), str(totals.merged))
    return *counts, "-" if rate is None else f"{rate:.0%}", per_merge
