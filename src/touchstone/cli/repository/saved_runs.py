"""`touchstone inspect` and `context`: show, export and import a dry run or a paused run."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.app.repository import open_for_upkeep, open_repository, remember_credentials
from touchstone.cli import options, output
from touchstone.state.saved_runs import saved_run_named
from touchstone.state.store import open_store
from touchstone.worker.saved_runs.details import details_of, format_details
from touchstone.worker.saved_runs.export import export_saved_run, import_export, read_export
from touchstone.worker.worker import locked_store


def configure_inspect(parser: ArgumentParser) -> None:
    options.add_saved_run_argument(parser)
    options.add_json_option(parser)


def execute_inspect(args: Namespace) -> int:
    with open_store(open_repository(args.config), create=False) as store:
        details = details_of(store, saved_run_named(store, args.id))
    return output.answer(args, details.model_dump(mode="json"), format_details(details))


def configure_context(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    export = commands.add("export", _export, "write a rehearsed, imported or paused run to a file")
    options.add_saved_run_argument(export)
    export.add_argument("file", metavar="FILE", type=Path, help="a new file")
    taking = commands.add("import", _import, "take such a file in; nothing runs, and nothing is published")
    taking.add_argument("file", metavar="FILE", type=Path, help="a file from `touchstone context export`")
    taking.add_argument("--renamed-from", metavar="NAME", help="the repository's name when FILE was made")


def _export(args: Namespace) -> int:
    repository = open_for_upkeep(args.config)
    with open_store(repository, create=False) as store:
        run = saved_run_named(store, args.id)
    remember_credentials(repository)
    export_saved_run(repository, run, args.file)
    return output.answer(args, {"id": run.id, "changed": [str(args.file)]}, f"Saved {run.id} in {args.file}.")


def _import(args: Namespace) -> int:
    repository = open_for_upkeep(args.config)
    remember_credentials(repository)
    export = read_export(repository, args.file, args.renamed_from)
    with locked_store(repository) as store:
        is_new = import_export(store, export)
    done = "is imported" if is_new else "was here already"
    then = f"resume {export.id} approve" if export.paused else f"publish {export.id}"
    said = f"{export.id} {done}; read it with `touchstone inspect {export.id}`, then `touchstone {then}`"
    return output.answer(args, {"id": export.id, "imported": is_new, "paused": bool(export.paused)}, said)
