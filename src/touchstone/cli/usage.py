"""`touchstone usage`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli.views import add_usage_options, say_usage
from touchstone.pipeline.reporting import local_view
from touchstone.pipeline.repository import open_repository


def configure(parser: ArgumentParser) -> None:
    add_usage_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: Namespace) -> int:
    say_usage([local_view(open_repository(args.config))], args)
    return 0
