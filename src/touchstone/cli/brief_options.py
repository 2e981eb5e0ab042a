"""The arguments that `brief` and `fleet brief` share."""

from argparse import ArgumentParser

from touchstone.cli import options

ACTIONS = {
    "propose": "draft a change from what maintainers declined, as a pull request",
    "history": "list a brief's versions, each with its merge rate and cost",
    "show": "print the text of a version",
    "rollback": "go back to an earlier version",
}


def add_action(commands: options.Subcommands, name: str, execute: options.Execute) -> ArgumentParser:
    parser = commands.add(name, execute, ACTIONS[name])
    parser.add_argument("loop", metavar="LOOP", help="the loop's name in the configuration")
    version = "a version's digest or commit, or the start of it"
    if name == "propose":
        parser.add_argument("--dry-run", action="store_true", help="call the engine and show its draft, and no more")
    elif name == "show":
        parser.add_argument("--digest", metavar="VERSION", help=f"{version} (default: the current one)")
    elif name == "rollback":
        parser.add_argument("--to", metavar="VERSION", help=f"{version} (default: the one before)")
        options.add_dry_run_option(parser)
    return parser
