"""`touchstone inbox`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import options
from touchstone.cli.views import answer_inbox
from touchstone.worker.reporting import local_view


def configure(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    return answer_inbox(args, [local_view(open_repository(args.config))])
