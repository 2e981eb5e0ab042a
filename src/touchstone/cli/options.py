"""Arguments that several commands take, so that each is spelled, checked and described one way."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from touchstone.fleet import names

Execute = Callable[[Namespace], int]
PROJECT_FILE = names.PROJECT_FILE


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")


def add_offline_option(parser: ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="contact neither the forge nor an engine's endpoint")


def add_dry_run_option(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")


def add_prune_option(parser: ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="delete what can be made again")


def add_run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("loop", metavar="LOOP", help="the loop's name in the configuration")
    parser.add_argument("--dry-run", action="store_true", help="call the engine and run the gates, but publish nothing")


def add_pause_arguments(parser: ArgumentParser, *, with_reason: bool) -> None:
    parser.add_argument("loop", nargs="?", metavar="LOOP", help="one loop (default: the whole repository)")
    if with_reason:
        parser.add_argument("--reason", metavar="TEXT", help="shown in the log of each skipped wake")


def add_finding_argument(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a finding's id, or the start of it")


def add_saved_run_argument(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the id of a rehearsed, imported or paused run, or the start of it")


class Subcommands:
    """The subcommands of a command such as `config`. Parsing puts the chosen one's function in `args.execute`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._chooser = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(self, name: str, execute: Execute, summary: str, *, has_json: bool = True) -> ArgumentParser:
        parser = self._chooser.add_parser(name, help=summary, description=summary)
        parser.set_defaults(execute=execute)
        if has_json:
            add_json_option(parser)
        return parser


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most is not None and int(text) > most):
            raise ArgumentTypeError(f"give a whole number from {least} {'up' if most is None else f'to {most}'}")
        return int(text)

    return read


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", type=Path, default=PROJECT_FILE, metavar="FILE", help="the project file (default: %(default)s)"
    )


def add_checkouts_option(parser: ArgumentParser) -> None:
    parser.add_argument("--checkouts", type=Path, metavar="FILE", help="maps checkout names to folders")


def add_compose_option(parser: ArgumentParser) -> None:
    summary = "the file of `sync --compose` (default: %(default)s)"
    parser.add_argument("--compose", type=Path, default=names.COMPOSE_FILE, metavar="PATH", help=summary)


def command_for(args: Namespace, *words: str) -> str:
    """A fleet command to suggest, for the same project and checkouts files as this one."""
    project = [] if args.project == PROJECT_FILE else ["--project", str(args.project)]
    checkouts = ["--checkouts", str(args.checkouts)] if getattr(args, "checkouts", None) else []
    return shlex.join(["touchstone", *words, *project, *checkouts])


def add_member_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--member",
        action="append",
        default=[],
        metavar="OWNER/NAME",
        help="only this member, or those that match a pattern such as 'acme/*'; may be repeated",
    )


def add_fleet_options(parser: ArgumentParser) -> None:
    """Adds the options of every command that reads or controls members' containers."""
    add_project_option(parser)
    add_member_option(parser)
    add_json_option(parser)


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=whole_number(1), default=4, metavar="N", help="members at a time (default: %(default)s)"
    )
