"""`touchstone fleet remove`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.cli.fleet.membership import add_project_options, answer_edit
from touchstone.fleet.project.editing import remove_member


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("member", metavar="OWNER/NAME", help="the member")
    add_project_options(parser)


def execute(args: Namespace) -> int:
    output.report(remove_member(args.project, args.member, args.checkouts).warnings)
    return answer_edit(
        args,
        [args.member],
        f"Removed {args.member}. Its repository, state volume and secret file are as they were.",
        "To stop it, run `touchstone sync --compose`, then `docker compose up -d --remove-orphans`.",
    )
