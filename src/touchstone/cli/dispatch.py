"""Parses the command line and runs the command. Only the chosen command's module is loaded."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from touchstone import __version__
from touchstone.cli import actions, fleet, output
from touchstone.core.errors import Interrupted, TouchstoneError, UsageError
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.cli import guidance
else:
    guidance = LazyModule("touchstone.cli.guidance")

# Each module has `configure(parser)`, and either `execute(args) -> int` or `options.Subcommands`.
SECTIONS = {
    "Get started": {
        "demo": "take a small made-up fleet through the real pipeline; needs no key or Docker",
        "init": "write a repository's first configuration, from what is in it",
        "doctor": "check all that would stop a run, and name each fix; spends nothing",
        "setup": "make the state folder and the labels",
        "completion": "print the script that completes these commands in your shell",
    },
    "Configure a repository": {
        "config": "check, show, explain or migrate the configuration, or print its schema",
        "profile": "detect targets, stacks and gates, and keep the generated layer current",
        "harness": "register and resolve the project's rules for agents",
        "validate": "run the enabled gates on your files, as a run would on a change",
        "graph": "draw a loop's pipeline",
    },
    "Run loops": {
        "run": "run one loop now",
        "run-due": "run the loops whose time has come",
        "pause": "stop a loop, or the whole repository, from running",
        "unpause": "let it run again",
    },
    "Decide on changes": {
        "inbox": "list what waits for a person, most useful first",
        "inspect": "read a rehearsed, imported or paused run: its diff, risk, gates, proof and cost",
        "publish": "check such a run's patch again, and open its pull request; calls no model",
        "resume": "approve, close or reanalyze a finding's pull request",
        "reconcile": "see what became of open pull requests, and do what each needs",
        "context": "export such a run to a file, or import one from another machine",
        "memory": "list, show, pin or forget what agents are told of declined changes",
    },
    "See what happened": {
        "status": "show findings, last runs and what is due next",
        "trace": "tell one change's story",
        "usage": "show tokens, cost and merge rate",
        "dashboard": "serve a read-only page and Prometheus metrics, for a repository or a fleet",
    },
    "Manage a fleet": {
        "fleet": "edit the project file, and see and steer every member at once",
        "sync": "render a project file into members' files and a Compose file",
        "image": "build the fleet's images, or list each member's",
    },
    "Run on a schedule": {
        "install-scheduler": "have systemd or launchd call run-due for this repository",
        "scheduler-status": "show whether that timer is installed, active and has its credentials",
        "uninstall-scheduler": "stop and remove that timer",
        "actions": "run a repository's loops on GitHub Actions",
    },
    "Keep state safe": {
        "backup": "save the repository's state in one file, even during a run",
        "restore": "put saved state back",
    },
    "Called by Touchstone itself": {
        "hosted": "one job of the GitHub Actions workflow; the workflow calls it",
        "worker": "do one step for a runner that connects over SSH; not for use by hand",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
# Where each command's module is. The others are in this folder.
_FOLDERS = {
    "configure": "init setup doctor config profile harness validate graph",
    "repository": "run run-due status inbox usage trace inspect publish resume reconcile memory context pause unpause "
    "backup restore",
    "deploy": "sync image install-scheduler scheduler-status uninstall-scheduler hosted worker",
}
GROUPS = {"fleet": fleet.ACTIONS, "actions": actions.ACTIONS}
DESCRIPTION = "Keeps repositories in repair, one reviewed pull request at a time."


class Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        return super().format_help() + guidance.examples_section(self.prog)

    def error(self, message: str) -> NoReturn:
        as_json = "--json" in sys.argv
        if not as_json:
            self.print_usage(sys.stderr)
        mistake = UsageError(
            "bad-arguments", message if "--help" in message else f"{message}; see `{self.prog} --help`"
        )
        output.refuse(mistake, as_json=as_json)
        self.exit(mistake.exit_code)


class _CommandParser(Parser):
    """Takes --config after the command's name too. Its subcommands' parsers are of the same class."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.add_argument("--config", type=Path, default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def _parse() -> argparse.Namespace:
    chosen = _top_parser().parse_args()
    words, summary, arguments = [chosen.command], COMMANDS[chosen.command], chosen.arguments
    if group := GROUPS.get(chosen.command):
        action = _chooser(f"touchstone {chosen.command}", summary, {"Commands": group}).parse_args(arguments)
        words, summary, arguments = [*words, action.command], group[action.command], action.arguments
    module = command_module(words)
    parser = _CommandParser(prog=" ".join(["touchstone", *words]), description=summary)
    parser.set_defaults(execute=getattr(module, "execute", None), json=False)
    module.configure(parser)
    return parser.parse_args(arguments, argparse.Namespace(config=chosen.config, typed=" ".join(words)))


def dispatch() -> int:
    args = _parse()
    output.start_logging()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _interrupt)
    try:
        return int(args.execute(args))
    except Interrupted as interruption:
        return interruption.exit_code
    except BrokenPipeError:
        # The reader has gone, as with `| head`; keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        failure = error if isinstance(error, TouchstoneError) else output.explain_unexpected(error)
        if failure.code == "config-missing":
            failure = guidance.redirected_to_fleet(failure, args.typed)
        output.refuse(failure, as_json=args.json)
        return failure.exit_code


def command_module(words: list[str]) -> ModuleType:
    folder = [name for name, commands in _FOLDERS.items() if words[0] in commands.split()]
    return importlib.import_module(".".join(["touchstone.cli", *folder, *words]).replace("-", "_"))


def add_global_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action="version", version=f"touchstone {__version__}")
    add_config_option(parser)


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the repository's touchstone.toml")


def _top_parser() -> argparse.ArgumentParser:
    parser = _chooser("touchstone", DESCRIPTION, SECTIONS)
    add_global_options(parser)
    return parser


def _chooser(name: str, description: str, sections: Mapping[str, Mapping[str, str]]) -> argparse.ArgumentParser:
    commands = [command for section in sections.values() for command in section]
    width = max(map(len, commands)) + 2

    def known(word: str) -> str:
        if word not in commands:
            parser.error(guidance.unknown_command(name, word, commands))
        return word

    listing = "\n\n".join(
        f"{heading}:" + "".join(f"\n  {command:<{width}}{summary}" for command, summary in section.items())
        for heading, section in sections.items()
    )
    parser = Parser(
        prog=name, description=description, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", type=known, metavar="COMMAND", help="one of those below; each has its own --help")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False
    return parser


def _interrupt(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the cleanup short.
    for ignored in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ignored, lambda *_: None)
    raise Interrupted(number)
