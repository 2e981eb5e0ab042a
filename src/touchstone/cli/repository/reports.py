"""`touchstone inbox`, `usage` and `trace`, which show what a repository's state has recorded."""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import options
from touchstone.cli.trace import answer_trace
from touchstone.cli.views import add_usage_options, answer_inbox, answer_usage
from touchstone.state.store import open_store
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


def configure_trace(parser: ArgumentParser) -> None:
    options.add_finding_argument(parser)
    options.add_json_option(parser)


def execute_trace(args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        finding = store.ledger.finding_named(args.id)
        events = store.ledger.events(finding.id)
    return answer_trace(args, finding.stored(), events)
