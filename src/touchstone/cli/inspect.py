"""`touchstone inspect`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import options, output
from touchstone.pipeline.candidates.dossier import dossier_of, told
from touchstone.pipeline.candidates.kept import kept_named
from touchstone.pipeline.desk import open_desk
from touchstone.pipeline.repository import open_repository


def configure(parser: ArgumentParser) -> None:
    options.add_kept_run_argument(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    with open_desk(open_repository(args.config), create=False) as desk:
        dossier = dossier_of(desk, kept_named(desk, args.id))
    return output.answer(args, dossier.model_dump(mode="json"), told(dossier))
