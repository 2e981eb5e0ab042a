"""`touchstone context`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.cli import output
from touchstone.pipeline.candidates.kept import kept_named
from touchstone.pipeline.candidates.transfer import export_kept, import_parcel, read_parcel
from touchstone.pipeline.desk import open_desk
from touchstone.pipeline.repository import open_for_upkeep
from touchstone.pipeline.runner import sole_runner


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    export = actions.add_parser("export", help="write a rehearsed, imported or paused run to a file")
    export.add_argument("id", metavar="ID", help="its id, or the start of it")
    export.add_argument("file", metavar="FILE", type=Path, help="a new file")
    taking = actions.add_parser("import", help="take such a file in; nothing runs, and nothing is published")
    taking.add_argument("file", metavar="FILE", type=Path, help="a file from `touchstone context export`")


def execute(args: Namespace) -> int:
    repository = open_for_upkeep(args.config)
    if args.action == "export":
        with open_desk(repository, create=False) as desk:
            kept = kept_named(desk, args.id)
        export_kept(repository, kept, args.file)
        output.say(f"Saved {kept.id} in {args.file}.")
        return 0
    parcel = read_parcel(repository, args.file)
    with sole_runner(repository) as desk:
        done = "is imported" if import_parcel(desk, parcel) else "was here already"
    then = f"resume {parcel.id} approve" if parcel.paused else f"publish {parcel.id}"
    output.say(f"{parcel.id} {done}; read it with `touchstone inspect {parcel.id}`, then `touchstone {then}`")
    return 0
