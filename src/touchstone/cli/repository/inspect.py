"""`touchstone inspect`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.state.saved_runs import kept_named
from touchstone.state.store import open_desk
from touchstone.worker.saved_runs.run_details import dossier_of, told


def configure(parser: ArgumentParser) -> None:
    options.add_kept_run_argument(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    with open_desk(open_repository(args.config), create=False) as desk:
        dossier = dossier_of(desk, kept_named(desk, args.id))
    return output.answer(args, dossier.model_dump(mode="json"), told(dossier))
