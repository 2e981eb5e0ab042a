"""`touchstone doctor`"""

import textwrap
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict

from touchstone.backends.actions import checks as actions
from touchstone.cli import output
from touchstone.doctor.examine import examine
from touchstone.doctor.results import Result

BACKEND_CHECKS = [actions.CHECK]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")
    parser.add_argument("--offline", action="store_true", help="contact neither the forge nor an engine's endpoint")


def execute(args: Namespace) -> int:
    results = []
    for result in examine(args.config, offline=args.offline, extra=BACKEND_CHECKS):
        results.append(result)
        if not args.json:
            _say(result)
    levels = Counter(result.level for result in results)
    code = 1 if levels["FAIL"] else 0
    if args.json:
        output.say_json({"exit_code": code, "checks": [asdict(result) for result in results]})
    else:
        output.say(f"\n{levels['PASS']} passed, {levels['WARN']} warned, {levels['FAIL']} failed.")
    return code


def _say(result: Result) -> None:
    output.say(f"{result.level}  {result.id}: {' '.join(result.summary.splitlines())}")
    if result.repair:
        output.say(textwrap.indent(f"Fix: {result.repair}", " " * 6))
