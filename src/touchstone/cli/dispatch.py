"""Parses the command line and runs the command. Only the chosen command's module is loaded."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

from touchstone import __version__
from touchstone.cli import output
from touchstone.core.errors import Interrupted, UsageError
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.cli import guidance
else:
    guidance = LazyModule("touchstone.cli.guidance")

SECTIONS = {
    "Get started": {
        "demo": "take a small made-up fleet through the real pipeline; needs no key or Docker",
        "init": "write a repository's first configuration, from what is in it",
        "doctor": "check all that would stop a run, and name each fix; spends nothing",
        "setup": "make the state folder and the labels",
        "completion": "print the script that completes these commands in your shell",
    },
    "Read a repository": {
        "understand": "map any folder of code: a guide to it, a search, and an MCP server; needs no configuration",
    },
    "Configure a repository": {
        "config": "check, show, explain or migrate the configuration, or print its schema",
        "profile": "detect targets, stacks and gates, and keep the generated layer current",
        "harness": "register and resolve the project's rules for agents",
        "validate": "run the enabled gates on your files, as a run would on a change",
        "graph": "draw a loop's pipeline",
    },
    "Run loops": {
        "leads": "list a loop's leads, with no model call",
        "run": "run one loop now",
        "run-due": "run the loops whose time has come",
        "pause": "stop a loop, or the whole repository, from running",
        "unpause": "let it run again",
        "lock": "share work with other hosts and TORCH's agents, through locks on Nostr relays",
    },
    "Decide on changes": {
        "inbox": "list what waits for a person, most useful first",
        "inspect": "read a rehearsed, imported or paused run: its diff, risk, gates, proof and cost",
        "publish": "check such a run's patch again, and open its pull request; calls no model",
        "resume": "approve, close or reanalyze a finding's pull request",
        "accept": "count a change that was kept in shadow as good; publishes nothing",
        "decline": "count such a change as bad, so that it is not proposed again",
        "reconcile": "see what became of open pull requests, and do what each needs",
        "merge-order": "show which open pull requests overlap or conflict, and an order to merge them",
        "context": "export such a run to a file, or import one from another machine",
        "memory": "list, show, pin or forget what agents are told of declined changes",
    },
    "See what happened": {
        "status": "show findings, last runs and what is due next",
        "trace": "tell one change's story",
        "usage": "show tokens, cost and merge rate",
        "autonomy": "show each loop's earned level, its evidence, and what the next level needs",
        "dashboard": "serve a read-only page and Prometheus metrics, for a repository or a fleet",
    },
    "Measure engines, models and briefs": {
        "eval": "mine a benchmark from your history, compare systems on it, and seal evidence that anyone can check",
        "brief": "propose a better brief from what was declined, list its versions, or go back to one",
    },
    "Manage a fleet": {
        "fleet": "edit the project file, and see and steer every member at once",
        "sync": "render a project file into members' files and a Compose file",
        "hub": "run the fleet's hub, which holds its limits, queue and reports; Compose and Kubernetes do so for you",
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
        "storage": "show what the state and the cache hold, and prune what can be made again",
        "branches": "plan, then apply, the deletion of Touchstone's leftover branches",
        "remove": "show, then undo, all that Touchstone put on this host and the forge",
    },
    "Called by Touchstone itself": {
        "hosted": "one job of the GitHub Actions workflow; the workflow calls it",
        "worker": "do one step for a runner that connects over SSH; not for use by hand",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
GROUPS = {
    "fleet": {
        "init": "write a project file from a folder of checkouts or an organization, or add what is new there",
        "add": "add a member to the project file",
        "remove": "take a member out of the project file",
        "secret": "put secrets into members' files",
        "token": "print a member's token for the hub, the webhooks' secret or the operator's password",
        "validate": "try every member's gates in its container, and name each fix; spends nothing",
        "status": "show each member's health, last run, next run, pull requests and spend",
        "inbox": "list what waits for a person, most useful first",
        "usage": "show tokens, cost and merge rate",
        "trace": "tell one change's story",
        "autonomy": "show each loop's earned level, its evidence, and what the next level needs",
        "accept": "count a change that was kept in shadow as good; publishes nothing",
        "decline": "count such a change as bad, so that it is not proposed again",
        "doctor": "run doctor in each member",
        "logs": "print members' logs",
        "run": "run a loop now",
        "pause": "stop members or loops from running",
        "unpause": "let them run again",
        "storage": "show what each member's state holds, or prune it",
        "branches": "plan, then apply, the deletion of each member's leftover branches",
        "brief": "propose, list, show or roll back a member's brief",
        "campaign": "apply one brief, command or search rule to many members: preview, try, roll out, merge or close",
        "rules": "show how far each search rule from a merged fix has spread, or retire one",
    },
    "eval": {
        "mine": "find real fixes in your history, check each by running it, and write a plan",
        "compare": "take a plan through all the steps below, and compare its systems; resumes after a kill",
        "validate": "check a plan against its packs' manifests; runs nothing",
        "freeze": "fix a plan's images and seeds in a lock, and hash it",
        "run": "run a frozen plan",
        "estimate": "work out a run's rates and means, with their intervals",
        "grade": "apply a score card to a run's estimates",
        "bundle": "seal a run, with a hash of every file",
        "verify": "check that a sealed bundle is as it was sealed",
        "report": "write a bundle's report as a PDF",
    },
    "actions": {
        "init": "write the repository's workflow, or check that it is current",
        "setup": "create the GitHub App that publishes, and store the workflow's secrets",
    },
}
# The commands in each module of this package. A module has `configure(parser)`, and `execute(args) -> int` unless it
# uses `options.Subcommands`. With several commands, these names end in the command's last word: `execute_unpause`.
_MODULES = {
    "autonomy": ["autonomy", "accept", "decline"],
    "completion": ["completion"],
    "dashboard": ["dashboard"],
    "demo": ["demo"],
    "hub": ["hub"],
    "understand": ["understand"],
    "configure.config": ["config"],
    "configure.doctor": ["doctor", "setup"],
    "configure.graph": ["graph"],
    "configure.harness": ["harness"],
    "configure.init": ["init"],
    "configure.profile": ["profile"],
    "configure.validate": ["validate"],
    "deploy.actions": ["actions init", "actions setup"],
    "deploy.hosted": ["hosted"],
    "deploy.image": ["image"],
    "deploy.scheduler": ["install-scheduler", "scheduler-status", "uninstall-scheduler"],
    "deploy.sync": ["sync"],
    "deploy.worker": ["worker"],
    "evaluation.bundles": ["eval bundle", "eval verify"],
    "evaluation.compare": ["eval compare"],
    "evaluation.estimate": ["eval estimate"],
    "evaluation.grade": ["eval grade"],
    "evaluation.mine": ["eval mine"],
    "evaluation.plans": ["eval validate", "eval freeze", "eval run"],
    "evaluation.report": ["eval report"],
    "fleet.autonomy": ["fleet autonomy", "fleet accept", "fleet decline"],
    "fleet.brief": ["fleet brief"],
    "fleet.campaign": ["fleet campaign"],
    "fleet.membership": ["fleet init", "fleet add", "fleet remove"],
    "fleet.relay": [
        "fleet run",
        "fleet pause",
        "fleet unpause",
        "fleet doctor",
        "fleet logs",
        "fleet storage",
        "fleet branches",
    ],
    "fleet.reports": ["fleet status", "fleet inbox", "fleet usage", "fleet trace"],
    "fleet.rules": ["fleet rules"],
    "fleet.secret": ["fleet secret"],
    "fleet.token": ["fleet token"],
    "fleet.validate": ["fleet validate"],
    "housekeeping.branches": ["branches"],
    "housekeeping.remove": ["remove"],
    "housekeeping.storage": ["storage"],
    "repository.backup": ["backup", "restore"],
    "repository.brief": ["brief"],
    "repository.leads": ["leads"],
    "repository.lock": ["lock"],
    "repository.memory": ["memory"],
    "repository.merge_order": ["merge-order"],
    "repository.pause": ["pause", "unpause"],
    "repository.pull_requests": ["publish", "resume", "reconcile"],
    "repository.reports": ["inbox", "usage", "trace"],
    "repository.run": ["run"],
    "repository.run_due": ["run-due"],
    "repository.saved_runs": ["inspect", "context"],
    "repository.status": ["status"],
}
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
    """Also accepts --config after the command's name. argparse uses the same class for its subcommands."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.add_argument("--config", type=Path, default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def _parse() -> argparse.Namespace:
    top = _chooser("touchstone", DESCRIPTION, SECTIONS)
    add_global_options(top)
    chosen = top.parse_args()
    words, summary, arguments = [chosen.command], COMMANDS[chosen.command], chosen.arguments
    if group := GROUPS.get(chosen.command):
        action = _chooser(f"touchstone {chosen.command}", summary, {"Commands": group}).parse_args(arguments)
        words, summary, arguments = [*words, action.command], group[action.command], action.arguments
    parser = _CommandParser(prog=" ".join(["touchstone", *words]), description=summary)
    configure_command(parser, words)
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
        failure = output.as_touchstone_error(error)
        if failure.code == "config-missing":
            # `fleet remove` takes a member out of the project file, which is another job than `remove`.
            has_fleet_form = args.typed in GROUPS["fleet"] and args.typed != "remove"
            failure = guidance.redirected_to_fleet(failure, args.typed, has_fleet_form=has_fleet_form)
        output.refuse(failure, as_json=args.json)
        return failure.exit_code


def configure_command(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Imports the command's module, and gives `parser` the command's arguments and the function to run."""
    name = next(name for name, commands in _MODULES.items() if " ".join(words) in commands)
    module = importlib.import_module(f"touchstone.cli.{name}")
    suffix = f"_{words[-1]}".replace("-", "_") if len(_MODULES[name]) > 1 else ""
    parser.set_defaults(execute=getattr(module, f"execute{suffix}", None), json=False)
    getattr(module, f"configure{suffix}")(parser)


def add_global_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action="version", version=f"touchstone {__version__}")
    add_config_option(parser)


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the repository's touchstone.toml")


def _chooser(name: str, description: str, sections: Mapping[str, Mapping[str, str]]) -> argparse.ArgumentParser:
    """A parser that reads only a command's name, and leaves what follows for that command's own parser."""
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
