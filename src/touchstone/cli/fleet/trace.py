"""`touchstone fleet trace`"""

from argparse import ArgumentParser, Namespace

from touchstone.backends.steer import ask
from touchstone.backends.survey import survey
from touchstone.cli import output
from touchstone.cli.fleet.options import add_json_option, add_member_options
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.report import MemberView


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a finding's id from `touchstone fleet inbox`")
    add_member_options(parser)
    add_json_option(parser)


def execute(args: Namespace) -> int:
    members = survey(args.project, args.member)
    holders = [member.name for member in members if len(members) == 1 or _mentions(member, args.id)]
    if len(holders) != 1:
        raise UsageError("unknown-finding", f'cannot tell which member has "{args.id}"; name it with --member')
    (reply,) = ask(holders, ["trace", *(["--json"] if args.json else []), "--", args.id], 1)
    if reply.exit_code != 0:
        raise TouchstoneError("member-refused", f"{reply.member}: {(reply.stderr or reply.stdout).strip()}")
    output.say(reply.stdout.rstrip())
    return 0


def _mentions(member: MemberView, start: str) -> bool:
    report = member.report
    ids = (*(finding.id for finding in report.findings), *(run.finding or "" for run in report.runs)) if report else ()
    return any(each.startswith(start) for each in ids)
