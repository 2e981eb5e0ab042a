"""Prints `usage`, `inbox` and `autonomy`, for one repository or for a fleet."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import timedelta

from touchstone.cli import options, output
from touchstone.cli.tables import say_table
from touchstone.core.reporting.inbox import (
    KIND_NAMES,
    Item,
    Row,
    cause_and_step,
    counts,
    has_not_run,
    inbox,
    rows_by_kind,
)
from touchstone.core.reporting.report import REPORTED_DAYS, MemberView, standings
from touchstone.core.reporting.totals import BriefVersion, Grouping, Totals, brief_versions, total, totals_by
from touchstone.core.sanitize import first_few
from touchstone.system import clock

_GROUPINGS: tuple[Grouping, ...] = ("member", "loop", "engine")
_FIGURES = ("Tokens", "Cost", "Opened", "Merged", "Reverted", "Merge rate", "Cost per merge")
_NAMED = 3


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
    if args.json:
        return output.answer(args, {"items": list(map(_item_as_json, items))}, code=code)
    lines, waiting = list[str](), counts(items)
    for kind, rows in rows_by_kind(items).items():
        lines.append(f"{KIND_NAMES[kind].capitalize()}: {waiting[kind]:,}")
        for heading, *details in map(_repair_lines if kind == "repair" else _change_lines, rows):
            lines += (f"  {_one_line(heading)}", *(f"    {_one_line(detail)}" for detail in details if detail))
        lines.append("")
    summary = ", ".join(f"{count:,} {KIND_NAMES[kind]}" for kind, count in waiting.items())
    lines.append(f"{summary}." if items else "Nothing waits for you.")
    if has_not_run(members) and not items:
        lines.append("No loop has run yet. Next: `touchstone fleet validate` checks that the members' tests run.")
    return output.answer(args, {}, *lines, code=code)


def answer_autonomy(args: Namespace, members: Sequence[MemberView], program: str = "touchstone", code: int = 0) -> int:
    loops, lines, has_kept = [], [], False
    for member in members:
        findings = member.report.findings if member.report else ()
        for loop, now in standings(member.report).items():
            kept = [each for each in findings if (each.loop, each.state) == (loop, "shadowed")]
            names, ids = {"member": member.name, "loop": loop}, [each.id for each in kept]
            loops.append({**names, **now.model_dump(), "next": now.next_step, "awaiting_verdict": ids})
            details = (f"Why: {now.why}", f"Evidence: {now.evidence}", f"Next: {now.next_step}")
            waiting = (f"Awaits your verdict: {each.id}, {each.title}" for each in kept)
            lines.append(_one_line(f"{member.name}, {loop}: {now.level} (ceiling: {now.ceiling})"))
            lines += (f"  {_one_line(detail)}" for detail in (*details, *waiting))
            has_kept |= bool(kept)
    if has_kept:
        lines.append(f"\nGive a verdict with `{program} accept ID` or `{program} decline ID --reason TEXT`.")
    if not loops:
        lines.append('No loop earns its autonomy. To start, set autonomy = { ceiling = "ready" } under [loop.NAME].')
    return output.answer(args, {"loops": loops}, *lines, code=code)


def _item_as_json(item: Item) -> dict[str, object]:
    fields = {name: value for name, value in vars(item).items() if name != "cause"}
    return fields | {"since": item.since and item.since.isoformat()}


def _repair_lines(row: Row) -> list[str]:
    (cause, step), first = cause_and_step(row.item), row.item.member
    if len(row.members) == 1:
        return [f"{first}: {cause}", f"Next: {step}"]
    return [
        f"{len(row.members):,} members, {first_few(row.members, _NAMED)}: {row.item.cause}",
        f"For {first}: {cause}",
        f"Next, for {first} and likewise the others: {step}",
        "`touchstone fleet inbox --json` lists them all, and `--member OWNER/NAME` shows one.",
    ]


def _change_lines(row: Row) -> list[str]:
    item = row.item
    facts = (item.finding, item.risk and f"{item.risk} risk", item.proof and item.proof.replace("_", " "), item.url)
    return [f"{item.member}: {item.title}", item.next or "", ", ".join(filter(None, facts))]


def _one_line(text: str) -> str:
    """So that a member's text cannot look like another row."""
    return " ".join(text.split())


def _version_row(version: BriefVersion) -> tuple[str, ...]:
    used = (str(version.first_used.date()), str(version.last_used.date()), str(version.calls))
    return version.loop, version.phase, version.brief, *used, *_figures(version.totals), str(version.totals.declined)


def _figures(totals: Totals) -> tuple[str, ...]:
    rate, each = totals.merge_rate, totals.cost_per_merged_usd
    per_merge = "-" if not totals.merged else "unknown" if each is None else f"${each:,.2f}"
    counts = (f"{totals.tokens:,}", totals.cost_text, str(totals.opened), str(totals.merged), str(totals.reverted))
    return *counts, "-" if rate is None else f"{rate:.0%}", per_merge
