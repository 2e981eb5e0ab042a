"""`touchstone remove`"""

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.config.locate import find_config
from touchstone.core.container import in_container
from touchstone.core.errors import Blocked, ConfigError, Problem, UsageError
from touchstone.deploy.housekeeping import fleet, host
from touchstone.deploy.housekeeping.steps import Failure, Item, Left, Step, carry_out, sort_out
from touchstone.fleet.names import COMPOSE_FILE
from touchstone.fleet.project.loader import load_project
from touchstone.system.mirror import Mirror


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    options.add_dry_run_option(parser)
    parser.add_argument("--host-only", action="store_true", help="leave the forge and the repository's files")
    options.add_json_option(parser)
    parser.add_argument("--fleet", action="store_true", help="remove a whole Compose fleet, with these three files")
    options.add_project_option(parser)
    options.add_checkouts_option(parser)
    options.add_compose_option(parser)


def execute(args: Namespace) -> int:
    _check(args)
    with ExitStack() as stack:
        find = _finder(args, stack)
        with working("looking for what Touchstone has made"):
            steps, left = sort_out(find())
        if args.dry_run or not steps:
            return _show(args, steps, left)
        if not args.yes:
            _show(args, steps, left)
            _confirm(args)
            shown = [step.what for step in steps]
            steps, left = sort_out(find())
            if [step.what for step in steps] != shown:
                raise Blocked(
                    "plan-changed", "something changed while you read, so nothing was removed; run this again"
                )
        return _remove(args, steps, left)


def _check(args: Namespace) -> None:
    if in_container():
        raise UsageError("bad-arguments", "run `touchstone remove --fleet` on the host, in the fleet's folder")
    if not args.fleet and (args.project != options.PROJECT_FILE or args.checkouts or args.compose != COMPOSE_FILE):
        raise UsageError("bad-arguments", "--project, --checkouts and --compose describe a fleet; add --fleet")


def _finder(args: Namespace, stack: ExitStack) -> Callable[[], Iterable[Item]]:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="touchstone-remove-")))

    def new_mirror() -> Mirror:
        return Mirror.create(Path(tempfile.mkdtemp(dir=scratch), "mirror.git"))

    if args.fleet:
        project = load_project(args.project, args.checkouts)
        return lambda: fleet.of_fleet(project, args.compose.absolute(), None if args.host_only else new_mirror, stack)
    try:
        config = find_config(args.config)
    except ConfigError:
        if args.config or not args.project.exists():
            raise
        raise UsageError("bad-arguments", "this is a fleet's folder; to remove the whole fleet, add --fleet") from None
    repository = open_repository(config)
    stack.enter_context(host.no_run(repository.state))
    mirror = None if args.host_only else new_mirror()
    return lambda: host.of_repository(repository, config, mirror)


def _confirm(args: Namespace) -> None:
    if args.json or not (os.isatty(0) and sys.stdout.isatty()):
        raise UsageError("unconfirmed", "nothing was removed, as there is no terminal to ask at; add --yes")
    with suppress(EOFError):
        if input('\nThis cannot be undone. Type "remove" to go on: ').strip().lower() == "remove":
            return
    raise Blocked("unconfirmed", "nothing was removed")


def _show(args: Namespace, steps: Sequence[Step], left: Sequence[Left]) -> int:
    if args.json and steps and not args.dry_run:
        return 0
    lines = ["Touchstone would:", *(f"  {step.what}" for step in steps)] if steps else ["There is nothing to undo."]
    return output.answer(args, _facts(args, steps, [], left, []), *lines, *_left_lines(left))


def _remove(args: Namespace, steps: Sequence[Step], left: list[Left]) -> int:
    done, failures = list[Step](), list[Failure]()
    for result in carry_out(steps):
        if isinstance(result, Failure):
            failures.append(result)
        elif isinstance(result, Left):
            left.insert(0, result)
        else:
            done.append(result)
            if not args.json:
                output.say(f"Done: {result.what}")
    lines = _left_lines(left)
    if failures:
        lines += ["", f"{len(steps) - len(done)} of {len(steps)} steps remain. Correct that, and run this again."]
    if not args.json:
        output.report(Problem("not-removed", f"could not {each.what}: {each.why}") for each in failures)
    return output.answer(args, _facts(args, steps, done, left, failures), *lines, code=int(bool(failures)))


def _left_lines(left: Sequence[Left]) -> list[str]:
    return ["", "Left for you:", *(f"  {each.what}: {each.next}" for each in left)] if left else []


def _facts(
    args: Namespace, steps: Sequence[Step], done: Sequence[Step], left: Sequence[Left], failures: Sequence[Failure]
) -> dict[str, object]:
    return {
        "dry_run": args.dry_run,
        "steps": [step.what for step in steps],
        "done": [step.what for step in done],
        "left": [each._asdict() for each in left],
        "failed": [each._asdict() for each in failures],
    }
