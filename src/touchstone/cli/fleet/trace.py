"""`touchstone fleet trace`"""

from argparse import ArgumentParser, Namespace

from pydantic import BaseModel, ValidationError

from touchstone.cli import options, output
from touchstone.cli.fleet.members import read_members
from touchstone.cli.fleet.options import add_fleet_options
from touchstone.core.errors import Problem, TouchstoneError, UsageError
from touchstone.core.reporting.report import MemberView
from touchstone.fleet.operations.commands import Reply, ask


class _Refusal(BaseModel):
    problems: list[Problem]


def configure(parser: ArgumentParser) -> None:
    options.add_finding_argument(parser)
    add_fleet_options(parser)


def execute(args: Namespace) -> int:
    members = read_members(args)
    holders = [member.name for member in members if len(members) == 1 or _mentions(member, args.id)]
    if len(holders) != 1:
        raise UsageError("unknown-finding", f'cannot tell which member has "{args.id}"; name it with --member')
    (reply,) = ask(holders, ["trace", *(["--json"] if args.json else []), "--", args.id], 1)
    if reply.exit_code != 0:
        raise TouchstoneError("member-refused", f"{reply.member}: {_why(reply)}")
    output.say(reply.stdout.rstrip())
    return 0


def _why(reply: Reply) -> str:
    try:
        return "; ".join(map(str, _Refusal.model_validate_json(reply.stdout).problems))
    except ValidationError:
        return (reply.stderr or reply.stdout).strip()


def _mentions(member: MemberView, start: str) -> bool:
    report = member.report
    ids = (*(finding.id for finding in report.findings), *(run.finding or "" for run in report.runs)) if report else ()
    return any(each.startswith(start) for each in ids)
