"""`touchstone usage`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import options
from touchstone.cli.views import add_usage_options, answer_usage
from touchstone.worker.reporting import local_view


def configure(parser: ArgumentParser) -> None:
    add_usage_options(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    return answer_usage(args, [local_view(open_repository(args.config))])
