"""`touchstone setup`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.doctor.forge import labels_of
from touchstone.pipeline.desk import open_desk
from touchstone.pipeline.repository import open_repository


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="say what is missing, and make nothing")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=not args.dry_run)
    output.report(repository.config.warnings)
    state, labels = repository.state, labels_of(repository.settings)
    is_new = not state.database.exists()
    with open_desk(repository, create=not args.dry_run):
        pass
    forge = repository.forge()
    missing = forge.missing_labels(labels)
    for name in () if args.dry_run else missing:
        forge.create_label(name)
    if args.json:
        made = {"state_dir": is_new, "labels": missing}
        output.say_json({"ok": True, "dry_run": args.dry_run, "state_dir": str(state.path), "created": made})
        return 0
    verb = "Would make" if args.dry_run else "Made"
    output.say(f"{verb} the state folder {state.path}" if is_new else f"The state folder is {state.path}")
    output.say(f"{verb} the labels {', '.join(missing)}" if missing else "No label is missing")
    return 0
