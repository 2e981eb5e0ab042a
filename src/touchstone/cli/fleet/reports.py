"""`touchstone fleet status`, `inbox`, `usage` and `trace`, which start from the members' reports."""

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from touchstone.cli import options, output
from touchstone.cli.fleet.owner import run_in_owner
from touchstone.cli.progress import working
from touchstone.cli.tables import say_table
from touchstone.cli.trace import answer_trace
from touchstone.cli.views import add_usage_options, answer_inbox, answer_usage
from touchstone.core.errors import Problem, TouchstoneError, UsageError
from touchstone.core.hub.fleet import HUB
from touchstone.core.hub.messages import Change
from touchstone.core.hub.snapshot import SnapshotQuery
from touchstone.core.reporting.overview import Overview
from touchstone.core.reporting.report import FINE, MemberView, RunSummary, next_due, open_pull_requests
from touchstone.core.reporting.totals import Totals, total
from touchstone.core.sanitize import first_few, shorten
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.operations.views import Connection, connect
from touchstone.state.ledger import Entry
from touchstone.system import clock

_SPEND_DAYS = 30
_HEADINGS = ("Member", "Health", "Last run", "Next due (UTC)", "Open PRs", f"Spend, {_SPEND_DAYS} days")
_NAMED = 3
_TRACED_RUNS = 10_000


@dataclass(frozen=True)
class _Figures:
    last_run: RunSummary | None = None
    next_due: datetime | None = None
    open_pull_requests: int | None = None
    spend: Totals | None = None


configure_status = configure_inbox = options.add_fleet_options


def execute_status(args: Namespace) -> int:
    overview = _read_fleet(args, SnapshotQuery(days=_SPEND_DAYS))
    members, use, since = overview.members, overview.use, clock.now().date() - timedelta(days=_SPEND_DAYS - 1)
    code = 0 if all(member.health in FINE for member in members) else 1
    if args.json:
        listed = [_as_json(member, _figures(member, since)) for member in members]
        return output.answer(args, {"members": listed, "fleet": use and use.model_dump(mode="json")}, code=code)
    _say_status(members, since)
    if use:
        output.say(use.summary)
    return code


def _figures(member: MemberView, since: date) -> _Figures:
    if (report := member.report) is None:
        return _Figures()
    return _Figures(
        last_run=report.runs[0] if report.runs else None,
        next_due=next_due(report.loops),
        open_pull_requests=open_pull_requests(report),
        spend=total([member], since),
    )


def _as_json(member: MemberView, figures: _Figures) -> dict[str, object]:
    return {
        "member": member.name,
        **member.model_dump(mode="json", exclude={"name", "report"}),
        "reported_at": member.report and member.report.written_at.isoformat(),
        "last_run": figures.last_run and figures.last_run.model_dump(mode="json"),
        "next_due": figures.next_due and figures.next_due.isoformat(),
        "open_pull_requests": figures.open_pull_requests,
        "spend": figures.spend and figures.spend.as_json(),
    }


def _say_status(members: Sequence[MemberView], since: date) -> None:
    say_table(_HEADINGS, ((member.name, member.health, *_cells(_figures(member, since))) for member in members))
    output.say()
    for problem in _problems(members):
        output.say(problem)
    counts = Counter(member.health for member in members)
    output.say(", ".join(f"{count} {health}" for health, count in counts.most_common()) + ".")


def _cells(figures: _Figures) -> tuple[str, ...]:
    if figures.spend is None:
        return ("?",) * 4
    run, due = figures.last_run, figures.next_due
    return (
        shorten(" ".join(f"{run.loop}: {run.outcome} ({run.reason})".split()), 80) if run else "none yet",
        "-" if due is None else "now" if due <= clock.now() else f"{due.astimezone(UTC):%Y-%m-%d %H:%M}",
        str(figures.open_pull_requests),
        figures.spend.cost_text,
    )


def execute_inbox(args: Namespace) -> int:
    members = _read_fleet(args, SnapshotQuery(days=1)).members
    return answer_inbox(args, members, _warn_of_missing_reports(members))


def configure_usage(parser: ArgumentParser) -> None:
    options.add_fleet_options(parser)
    add_usage_options(parser)


def execute_usage(args: Namespace) -> int:
    found = _read_fleet(args, SnapshotQuery(days=args.days, briefs=args.by == "brief")).members
    members = [member for member in found if member.name != HUB]
    return answer_usage(args, members, _warn_of_missing_reports(members))


def configure_trace(parser: ArgumentParser) -> None:
    options.add_finding_argument(parser)
    options.add_fleet_options(parser)


def execute_trace(args: Namespace) -> int:
    with connect(args.project) as fleet:
        slugs = chosen(fleet.outline.slugs, args.member, args.project)
        if found := _change_at_hub(fleet, slugs, args.id):
            return answer_trace(args, found.finding, [Entry(**step.model_dump()) for step in found.events])
        if fleet.containers is None:
            raise UsageError(
                "unknown-finding",
                f'"{args.id}" fits no change at the hub, or several; give more of its id, or --member',
            )
        members = fleet.overview(args.member, SnapshotQuery(runs=_TRACED_RUNS)).members
    owners = [
        member.name for member in members if member.name in slugs and (not slugs[1:] or _mentions(member, args.id))
    ]
    return run_in_owner(args, owners, "trace")


def _change_at_hub(fleet: Connection, slugs: Sequence[str], start: str) -> Change | None:
    """The hub has each member's latest changes. An older one is asked for in the member's container."""
    try:
        found = fleet.changes(start.strip()[:300] or "?", slugs[0] if len(slugs) == 1 else None)
    except TouchstoneError:
        if fleet.containers is None:
            raise
        return None
    return found[0][1] if len(found) == 1 and found[0][0] in slugs and found[0][1].finding else None


def _mentions(member: MemberView, start: str) -> bool:
    report = member.report
    ids = (*(finding.id for finding in report.findings), *(run.finding or "" for run in report.runs)) if report else ()
    return any(each.startswith(start) for each in ids)


def _read_fleet(args: Namespace, query: SnapshotQuery) -> Overview:
    with working("reading the members' reports", logged=True), connect(args.project) as fleet:
        return fleet.overview(args.member, query)


def _problems(members: Iterable[MemberView]) -> list[str]:
    """One entry for each distinct problem, naming the members that have it."""
    affected, steps = defaultdict(list), dict[str, str]()
    for member in (member for member in members if member.health not in FINE):
        for problem in member.problems:
            affected[problem].append(member.name)
        steps = {repair.problem: repair.next for repair in member.repairs} | steps
    return [_describe_problem(problem, names, steps.get(problem)) for problem, names in affected.items()]


def _describe_problem(problem: str, names: Sequence[str], step: str | None) -> str:
    """The next step names a member, so when several share the problem it is shown for the first."""
    label = "Next" if len(names) == 1 else f"Next, for {names[0]} and likewise the others"
    return f"{first_few(names, _NAMED)}: {problem}" + (f"\n  {label}: {step}" if step else "")


def _warn_of_missing_reports(members: Sequence[MemberView]) -> int:
    """Returns the exit code: 1 if any member's report could not be read."""
    gaps = _problems(member for member in members if member.report is None and member.name != HUB)
    output.report(Problem("member-unread", f"no report from {gap}", "warning") for gap in gaps)
    return 1 if gaps else 0
