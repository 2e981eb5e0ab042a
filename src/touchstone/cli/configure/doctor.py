"""`touchstone doctor` and `setup`: check a repository, and create the state folder and labels that it lacks."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import asdict

from touchstone.app.repository import connect_forge
from touchstone.cli import guidance, options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.config.locate import find_config
from touchstone.core.container import in_container
from touchstone.core.errors import ConfigError
from touchstone.deploy.actions import checks as actions
from touchstone.doctor.checks.forge import labels_of
from touchstone.doctor.examine import examine
from touchstone.doctor.results import Result, from_error
from touchstone.state.store import open_store

BACKEND_CHECKS = [actions.CHECK]


def configure_doctor(parser: ArgumentParser) -> None:
    options.add_offline_option(parser)
    options.add_json_option(parser)


def execute_doctor(args: Namespace) -> int:
    checks = []
    with working("reading the configuration"):
        for check in _results(args):
            checks.append(check)
            if not args.json:
                output.say_check(check)
    code = int(output.any_failed(checks))
    facts = {"exit_code": code, "checks": list(map(asdict, checks))}
    return output.answer(args, facts, f"\n{output.tally(checks)}.", code=code)


def _results(args: Namespace) -> Iterable[Result]:
    try:
        find_config(args.config)
    except ConfigError as missing:
        # A fleet's members run in containers, so checks of this machine would say nothing about them.
        advice = guidance.redirected_to_fleet(missing, "doctor", has_fleet_form=True)
        if not in_container() and advice is not missing:
            return from_error("config", advice)
    return examine(args.config, offline=args.offline, extra=BACKEND_CHECKS)


def configure_setup(parser: ArgumentParser) -> None:
    options.add_dry_run_option(parser)
    options.add_json_option(parser)


def execute_setup(args: Namespace) -> int:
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
        f"{verb} the labels {', '.join(missing)}" if missing else "No label has to be made now",
    )
