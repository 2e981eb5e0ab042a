"""`touchstone fleet pause`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import options
from touchstone.cli.fleet.options import add_fleet_options, add_jobs_option
from touchstone.cli.fleet.relay import relay


def configure(parser: ArgumentParser) -> None:
    options.add_pause_arguments(parser, with_reason=True)
    add_fleet_options(parser)
    add_jobs_option(parser)


def execute(args: Namespace) -> int:
    return relay(args, ["pause", *([f"--reason={args.reason}"] if args.reason else [])])
