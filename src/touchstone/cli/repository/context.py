"""`touchstone context`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.app.repository import open_for_upkeep
from touchstone.cli import options, output
from touchstone.state.saved_runs import kept_named
from touchstone.state.store import open_desk
from touchstone.worker.runner import sole_runner
from touchstone.worker.saved_runs.transfer import export_kept, import_parcel, read_parcel


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    export = commands.add("export", _export, "write a rehearsed, imported or paused run to a file")
    options.add_kept_run_argument(export)
    export.add_argument("file", metavar="FILE", type=Path, help="a new file")
    taking = commands.add("import", _import, "take such a file in; nothing runs, and nothing is published")
    taking.add_argument("file", metavar="FILE", type=Path, help="a file from `touchstone context export`")
    taking.add_argument("--renamed-from", metavar="NAME", help="the repository's name when FILE was made")


def _export(args: Namespace) -> int:
    repository = open_for_upkeep(args.config)
    with open_desk(repository, create=False) as desk:
        kept = kept_named(desk, args.id)
    export_kept(repository, kept, args.file)
    return output.answer(args, {"id": kept.id, "changed": [str(args.file)]}, f"Saved {kept.id} in {args.file}.")


def _import(args: Namespace) -> int:
    repository = open_for_upkeep(args.config)
    parcel = read_parcel(repository, args.file, args.renamed_from)
    with sole_runner(repository) as desk:
        is_new = import_parcel(desk, parcel)
    done = "is imported" if is_new else "was here already"
    then = f"resume {parcel.id} approve" if parcel.paused else f"publish {parcel.id}"
    said = f"{parcel.id} {done}; read it with `touchstone inspect {parcel.id}`, then `touchstone {then}`"
    return output.answer(args, {"id": parcel.id, "imported": is_new, "paused": bool(parcel.paused)}, said)
