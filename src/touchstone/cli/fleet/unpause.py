"""`touchstone fleet unpause`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli.fleet.options import add_jobs_option, add_json_option, add_member_options
from touchstone.cli.fleet.relay import relay


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", nargs="?", metavar="LOOP", help="one loop (default: each member as a whole)")
    add_member_options(parser)
    add_jobs_option(parser)
    add_json_option(parser)


def execute(args: Namespace) -> int:
    return relay(args, ["unpause"])
