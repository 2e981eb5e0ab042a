"""`touchstone fleet inbox`"""

from argparse import ArgumentParser, Namespace

from touchstone.backends.survey import survey
from touchstone.cli.fleet.options import add_json_option, add_member_options
from touchstone.cli.fleet.troubles import report_gaps
from touchstone.cli.views import say_inbox


def configure(parser: ArgumentParser) -> None:
    add_member_options(parser)
    add_json_option(parser)


def execute(args: Namespace) -> int:
    members = survey(args.project, args.member)
    say_inbox(members, as_json=args.json)
    return report_gaps(members)
