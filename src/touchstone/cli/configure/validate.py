"""`touchstone validate`"""

import shlex
import textwrap
from argparse import ArgumentParser, Namespace

from touchstone.app.validation import validate
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.config.gates import targets_of
from touchstone.core.candidate import GateResult
from touchstone.core.errors import Blocked, TouchstoneError, UsageError

_NOT_FAILED = ("passed", "disabled")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", nargs="?", metavar="LOOP", help="only this loop's targets")
    parser.add_argument("--target", action="append", metavar="ID", help="only this target; may be repeated")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    if args.loop:
        repository.check_loop_exists(args.loop)
    known = targets_of(repository.settings)
    names = args.target or (args.loop and repository.settings.loop[args.loop].targets) or known
    if unknown := [name for name in names if name not in known]:
        raise UsageError("unknown-target", f'there is no target "{unknown[0]}"; the targets are: {", ".join(known)}')
    results = []
    try:
        with working("copying the files"):
            for result in validate(repository, {name: known[name] for name in names}):
                results.append(result)
                if not args.json:
                    _say(result)
    except TouchstoneError as error:
        raise Blocked(error.code, str(error)) if error.code == "install-failed" else error from None
    code = 0 if all(result.outcome in _NOT_FAILED for result in results) else Blocked.exit_code
    return output.answer(args, {"gates": [result.model_dump() for result in results]}, code=code)


def _say(result: GateResult) -> None:
    output.say(f"{result.target}: {result.outcome}: {shlex.join(result.argv)}")
    if result.outcome not in _NOT_FAILED:
        output.say(textwrap.indent(result.output, "  | "))
