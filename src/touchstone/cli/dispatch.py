"""Parses the command line and runs the command. Only the chosen command's module is loaded."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType

from touchstone import __version__
from touchstone.cli import actions, fleet, output
from touchstone.core.errors import Interrupted, TouchstoneError

# Each module has `configure(parser)` and `execute(args) -> int`.
COMMANDS = {
    "demo": "take a small made-up fleet through the real pipeline; needs no key or Docker",
    "init": "write a repository's first configuration, from what is in it",
    "sync": "render a project file into members' files and a Compose file",
    "fleet": "edit the project file, and see and steer every member at once",
    "image": "build the fleet's images, or list each member's",
    "actions": "run a repository's loops on GitHub Actions",
    "doctor": "check all that would stop a run, and name each fix; spends nothing",
    "setup": "make the state folder and the labels",
    "validate": "run the enabled gates on your files, as a run would on a change",
    "config": "check, show, explain or migrate the configuration, or print its schema",
    "harness": "register and resolve the project's rules for agents",
    "profile": "detect targets, stacks and gates, and keep the generated layer current",
    "run": "run one loop now",
    "run-due": "run the loops whose time has come",
    "install-scheduler": "have systemd or launchd call run-due for this repository",
    "uninstall-scheduler": "stop and remove that timer",
    "scheduler-status": "show whether that timer is installed, active and has its credentials",
    "reconcile": "see what became of open pull requests, and do what each needs",
    "resume": "approve, close or reanalyze a finding's pull request",
    "inspect": "read a rehearsed, imported or paused run: its diff, risk, gates, proof and cost",
    "publish": "check such a run's patch again, and open its pull request; calls no model",
    "context": "export such a run to a file, or import one from another machine",
    "status": "show findings, last runs and what is due next",
    "dashboard": "serve a read-only page and Prometheus metrics, for a repository or a fleet",
    "graph": "draw a loop's pipeline",
    "inbox": "list what waits for a person, most useful first",
    "usage": "show tokens, cost and merge rate",
    "trace": "tell one change's story",
    "memory": "list, show, pin or forget what agents are told of declined changes",
    "hosted": "one job of the GitHub Actions workflow; the workflow calls it",
    "pause": "stop a loop, or the whole repository, from running",
    "unpause": "let it run again",
    "backup": "save the repository's state in one file, even during a run",
    "restore": "put saved state back",
    "worker": "do one step for a runner that connects over SSH; not for use by hand",
}
_GROUPS = {"fleet": fleet.ACTIONS, "actions": actions.ACTIONS}


def dispatch() -> int:
    chosen = _top_parser().parse_args()
    words, summary, arguments = [chosen.command], COMMANDS[chosen.command], chosen.arguments
    if group := _GROUPS.get(chosen.command):
        action = _chooser(f"touchstone {chosen.command}", summary, group).parse_args(arguments)
        words, summary, arguments = [*words, action.command], group[action.command], action.arguments
    module = importlib.import_module(".".join(["touchstone.cli", *words]).replace("-", "_"))
    parser = argparse.ArgumentParser(prog=" ".join(["touchstone", *words]), description=summary)
    module.configure(parser)
    parser.add_argument("--config", type=Path, default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    args = parser.parse_args(arguments, argparse.Namespace(config=chosen.config))
    output.start_logging()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _interrupt)
    try:
        return int(module.execute(args))
    except Interrupted as interruption:
        return interruption.exit_code
    except BrokenPipeError:
        # The reader has gone, as with `| head`; keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        failure = error if isinstance(error, TouchstoneError) else output.explain_unexpected(error)
        output.refuse(failure, as_json=getattr(args, "json", False))
        return failure.exit_code


def _top_parser() -> argparse.ArgumentParser:
    parser = _chooser("touchstone", "Keeps repositories in repair, one reviewed pull request at a time.", COMMANDS)
    parser.add_argument("--version", action="version", version=f"touchstone {__version__}")
    parser.add_argument("--config", type=Path, metavar="FILE", help="the repository's touchstone.toml")
    return parser


def _chooser(name: str, description: str, commands: Mapping[str, str]) -> argparse.ArgumentParser:
    width = max(map(len, commands)) + 2
    parser = argparse.ArgumentParser(
        prog=name,
        description=description,
        epilog="commands:\n" + "\n".join(f"  {command:<{width}}{summary}" for command, summary in commands.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=commands, metavar="COMMAND", help="one of the commands below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False
    return parser


def _interrupt(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the cleanup short.
    for ignored in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ignored, lambda *_: None)
    raise Interrupted(number)
