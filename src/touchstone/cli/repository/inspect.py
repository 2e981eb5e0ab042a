"""`touchstone inspect`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.state.saved_runs import saved_run_named
from touchstone.state.store import open_store
from touchstone.worker.saved_runs.details import details_of, format_details


def configure(parser: ArgumentParser) -> None:
    options.add_kept_run_argument(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        details = details_of(store, saved_run_named(store, args.id))
    return output.answer(args, details.model_dump(mode="json"), format_details(details))
