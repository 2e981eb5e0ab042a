"""`touchstone inspect`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.pipeline.candidates.dossier import dossier_of, told
from touchstone.pipeline.candidates.kept import kept_named
from touchstone.pipeline.desk import open_desk
from touchstone.pipeline.repository import open_repository


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the id of a rehearsed, imported or paused run, or the start of it")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: Namespace) -> int:
    with open_desk(open_repository(args.config), create=False) as desk:
        dossier = dossier_of(desk, kept_named(desk, args.id))
    if args.json:
        output.say_json(dossier.model_dump(mode="json"))
    else:
        output.say(told(dossier))
    return 0
