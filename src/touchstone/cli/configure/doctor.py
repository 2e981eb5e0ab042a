"""`touchstone doctor`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import asdict

from touchstone.cli import guidance, options, output
from touchstone.cli.checks import any_failed, say_check, tally
from touchstone.cli.progress import working
from touchstone.config.locate import find_config
from touchstone.core.container import in_container
from touchstone.core.errors import ConfigError
from touchstone.deploy.actions import checks as actions
from touchstone.doctor.examine import examine
from touchstone.doctor.results import Result, from_error

BACKEND_CHECKS = [actions.CHECK]


def configure(parser: ArgumentParser) -> None:
    options.add_offline_option(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    checks = []
    with working("reading the configuration"):
        for check in _results(args):
            checks.append(check)
            if not args.json:
                say_check(check)
    code = int(any_failed(checks))
    facts = {"exit_code": code, "checks": list(map(asdict, checks))}
    return output.answer(args, facts, f"\n{tally(checks)}.", code=code)


def _results(args: Namespace) -> Iterable[Result]:
    try:
        find_config(args.config)
    except ConfigError as missing:
        # A fleet's members run in containers, so checks of this machine would say nothing about them.
        advice = guidance.redirected_to_fleet(missing, "doctor", has_fleet_form=True)
        if not in_container() and advice is not missing:
            return from_error("config", advice)
    return examine(args.config, offline=args.offline, extra=BACKEND_CHECKS)
