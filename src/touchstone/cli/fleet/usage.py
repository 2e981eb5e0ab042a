"""`touchstone fleet usage`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli.fleet.members import read_members
from touchstone.cli.fleet.options import add_fleet_options
from touchstone.cli.fleet.troubles import report_gaps
from touchstone.cli.views import add_usage_options, answer_usage


def configure(parser: ArgumentParser) -> None:
    add_fleet_options(parser)
    add_usage_options(parser)


def execute(args: Namespace) -> int:
    members = read_members(args)
    return answer_usage(args, members, report_gaps(members))
