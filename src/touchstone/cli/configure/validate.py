"""`touchstone validate`"""

import shlex
import textwrap
from argparse import ArgumentParser, Namespace

from touchstone.app.repository import member_state
from touchstone.app.validation import Checked, validation, wait_for
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.container import in_container
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.pipeline.verify.checks import files_in, untested
from touchstone.worker.corrections import note_validated

_LINES_OF_A_TOLERATED_GATE = 8
_INSTALL_FAULTS = ("install-failed", "registry-token-missing", "registry-token-refused")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", nargs="?", metavar="LOOP", help="only this loop's targets")
    parser.add_argument("--target", action="append", metavar="ID", help="only this target; may be repeated")
    parser.add_argument("--wait", action="store_true", help="wait for a run that is using the state folder")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    if args.wait and in_container():
        # A wake that holds the lock would keep the configuration from being fetched.
        wait_for(member_state())
    repository = open_and_warn(args, refresh=True)
    if args.loop:
        repository.check_loop_exists(args.loop)
    names = args.target or (repository.settings.loop[args.loop].targets if args.loop else [])
    checked = []
    try:
        with working("copying the files"), validation(repository, names, wait=args.wait) as ready:
            for each in ready.results():
                checked.append(each)
                if not args.json:
                    _say(each)
    except TouchstoneError as error:
        raise Blocked(error.code, str(error)) if error.code in _INSTALL_FAULTS else error from None
    answer = {
        "gates": [{**each.result.model_dump(), "fix": each.fix} for each in checked],
        "untested": untested(ready.targets, files_in(ready.targets), [each.result for each in checked]),
        "warnings": ready.prepared.warnings,
        "resolved": ready.prepared.resolved,
    }
    if not args.json:
        for name in answer["untested"]:
            output.say(f"{name}: no gate runs tests, and its pull requests will say so")
        for warning in answer["warnings"]:
            output.say(f"warning: {warning}")
    if not (failed := any(each.is_failure for each in checked)):
        note_validated(repository.state)
    return output.answer(args, answer, code=Blocked.exit_code if failed else 0)


def _say(checked: Checked) -> None:
    result = checked.result
    output.say(f"{result.target}: {result.outcome}: {shlex.join(result.argv)}")
    if checked.fix:
        lines = result.output.strip().splitlines()
        shown = lines if checked.is_failure else lines[-_LINES_OF_A_TOLERATED_GATE:]
        output.say(textwrap.indent("\n".join(shown), "  | ") + f"\n  {checked.fix}")
