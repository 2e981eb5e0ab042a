"""`touchstone doctor`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.backends.actions import checks as actions
from touchstone.cli import options, output
from touchstone.cli.checks import any_failed, say_check, tally
from touchstone.cli.progress import working
from touchstone.doctor.examine import examine

BACKEND_CHECKS = [actions.CHECK]


def configure(parser: ArgumentParser) -> None:
    options.add_offline_option(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    checks = []
    with working("reading the configuration"):
        for check in examine(args.config, offline=args.offline, extra=BACKEND_CHECKS):
            checks.append(check)
            if not args.json:
                say_check(check)
    code = int(any_failed(checks))
    facts = {"exit_code": code, "checks": list(map(asdict, checks))}
    return output.answer(args, facts, f"\n{tally(checks)}.", code=code)
