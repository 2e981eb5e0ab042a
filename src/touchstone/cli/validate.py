"""`touchstone validate`"""

import shlex
import textwrap
from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.core.errors import Blocked, TouchstoneError, UsageError
from touchstone.pipeline.desk import check_loop_exists
from touchstone.pipeline.loop import targets_of
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.validation import validate

_FINE = ("passed", "disabled")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", nargs="?", metavar="LOOP", help="only this loop's targets")
    parser.add_argument("--target", action="append", metavar="ID", help="only this target; may be repeated")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    if args.loop:
        check_loop_exists(repository, args.loop)
    known = targets_of(repository.settings)
    names = args.target or (args.loop and repository.settings.loop[args.loop].targets) or known
    if unknown := [name for name in names if name not in known]:
        raise UsageError("unknown-target", f'there is no target "{unknown[0]}"; the targets are: {", ".join(known)}')
    results = []
    try:
        for result in validate(repository, {name: known[name] for name in names}):
            results.append(result)
            if not args.json:
                output.say(f"{result.target}: {result.outcome}: {shlex.join(result.argv)}")
            if not args.json and result.outcome not in _FINE:
                output.say(textwrap.indent(result.output, "  | "))
    except TouchstoneError as error:
        raise Blocked(error.code, str(error)) if error.code == "install-failed" else error from None
    ok = all(result.outcome in _FINE for result in results)
    if args.json:
        output.say_json({"ok": ok, "gates": [result.model_dump() for result in results]})
    return 0 if ok else 3
