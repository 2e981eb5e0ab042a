"""`touchstone inbox`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli.views import say_inbox
from touchstone.pipeline.reporting import local_view
from touchstone.pipeline.repository import open_repository


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: Namespace) -> int:
    say_inbox([local_view(open_repository(args.config))], as_json=args.json)
    return 0
