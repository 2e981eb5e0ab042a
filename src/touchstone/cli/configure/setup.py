"""`touchstone setup`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import connect_forge
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.doctor.checks.forge import labels_of
from touchstone.state.store import open_store


def configure(parser: ArgumentParser) -> None:
    options.add_dry_run_option(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=not args.dry_run)
    state, labels = repository.state, labels_of(repository.settings)
    is_new = not state.database.exists()
    with open_store(repository, create=not args.dry_run):
        pass
    forge = connect_forge(repository)
    missing = forge.missing_labels(labels)
    for name in () if args.dry_run else missing:
        forge.create_label(name)
    verb = "Would make" if args.dry_run else "Made"
    return output.answer(
        args,
        {"dry_run": args.dry_run, "state_dir": str(state.path), "created": {"state_dir": is_new, "labels": missing}},
        f"{verb} the state folder {state.path}" if is_new else f"The state folder is {state.path}",
        f"{verb} the labels {', '.join(missing)}" if missing else "No label is missing",
    )
