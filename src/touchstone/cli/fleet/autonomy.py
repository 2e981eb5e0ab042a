"""`touchstone fleet autonomy`, `accept` and `decline`."""

from argparse import ArgumentParser, Namespace

from touchstone.cli import options, output
from touchstone.cli.fleet.owner import run_in_owner
from touchstone.cli.progress import working
from touchstone.cli.views import answer_autonomy
from touchstone.core.errors import Problem
from touchstone.core.hub.fleet import HUB
from touchstone.core.hub.snapshot import SnapshotQuery
from touchstone.core.reporting.report import MemberView
from touchstone.fleet.operations.views import connect

configure_autonomy = options.add_fleet_options


def execute_autonomy(args: Namespace) -> int:
    members = _members(args)
    unread = [member.name for member in members if member.report is None]
    output.report(Problem("member-unread", f"no report from {name}", "warning") for name in unread)
    return answer_autonomy(args, members, "touchstone fleet", int(bool(unread)))


def configure_accept(parser: ArgumentParser) -> None:
    options.add_finding_argument(parser)
    options.add_fleet_options(parser)


def execute_accept(args: Namespace) -> int:
    return _in_its_member(args, "accept")


def configure_decline(parser: ArgumentParser) -> None:
    configure_accept(parser)
    parser.add_argument("--reason", metavar="TEXT", help="why; later agents are told this")


def execute_decline(args: Namespace) -> int:
    return _in_its_member(args, "decline", *([f"--reason={args.reason}"] if args.reason else []))


def _members(args: Namespace) -> list[MemberView]:
    with working("reading the members' reports", logged=True), connect(args.project) as fleet:
        return [each for each in fleet.overview(args.member, SnapshotQuery(days=1)).members if each.name != HUB]


def _in_its_member(args: Namespace, *command: str) -> int:
    members = _members(args)
    owners = [each.name for each in members if not members[1:] or _has(each, args.id)]
    return run_in_owner(args, owners, *command)


def _has(member: MemberView, start: str) -> bool:
    return bool(member.report and any(each.id.startswith(start) for each in member.report.findings))
