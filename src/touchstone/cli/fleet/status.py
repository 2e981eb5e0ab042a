"""`touchstone fleet status`"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from touchstone.cli import output
from touchstone.cli.fleet.members import read_members
from touchstone.cli.fleet.options import add_fleet_options
from touchstone.cli.fleet.troubles import troubles
from touchstone.cli.tables import say_table
from touchstone.core.reporting.report import FINE, MemberView, RunSummary, next_due, open_pull_requests
from touchstone.core.reporting.totals import Totals, total
from touchstone.core.sanitize import shorten
from touchstone.system import clock

_SPEND_DAYS = 30
_HEADINGS = ("Member", "Health", "Last run", "Next due (UTC)", "Open PRs", f"Spend, {_SPEND_DAYS} days")


@dataclass(frozen=True)
class _Figures:
    last_run: RunSummary | None = None
    next_due: datetime | None = None
    open_pull_requests: int | None = None
    spend: Totals | None = None


def configure(parser: ArgumentParser) -> None:
    add_fleet_options(parser)


def execute(args: Namespace) -> int:
    members = read_members(args)
    since = clock.now().date() - timedelta(days=_SPEND_DAYS - 1)
    code = 0 if all(member.health in FINE for member in members) else 1
    if args.json:
        return output.answer(args, {"members": [_as_json(m, _figures(m, since)) for m in members]}, code=code)
    _say(members, since)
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


def _say(members: Sequence[MemberView], since: date) -> None:
    say_table(_HEADINGS, ((member.name, member.health, *_cells(_figures(member, since))) for member in members))
    output.say()
    for trouble in troubles(members):
        output.say(trouble)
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
