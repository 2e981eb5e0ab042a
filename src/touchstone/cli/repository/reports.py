"""`touchstone inbox` and `usage`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import options
from touchstone.cli.views import add_usage_options, answer_inbox, answer_usage
from touchstone.worker.reporting import local_view


def configure_inbox(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


def execute_inbox(args: Namespace) -> int:
    return answer_inbox(args, [local_view(open_repository(args.config))])


def configure_usage(parser: ArgumentParser) -> None:
    add_usage_options(parser)
    options.add_json_option(parser)


def execute_usage(args: Namespace) -> int:
    return answer_usage(args, [local_view(open_repository(args.config))])
