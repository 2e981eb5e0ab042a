"""`touchstone completion`: prints a static script, so that pressing Tab never has to start Python."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path

import shtab

from touchstone.cli.dispatch import add_config_option
from touchstone.cli.reference import arguments, walk, whole_parser


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that will load the script")


def execute(args: Namespace) -> int:
    print(script(args.shell))
    return 0


def script(shell: str) -> str:
    root = whole_parser()
    for parser, _ in walk(root):
        if not parser._subparsers:
            add_config_option(parser)
        for argument in arguments(parser):
            _adapt(argument, shell)
    return shtab.complete(root, shell)


def _adapt(argument: Action, shell: str) -> None:
    if argument.option_strings and argument.nargs == "?":
        # shtab would insist on the value, and offer no option after a bare --compose.
        argument.nargs = 0
    elif argument.metavar in ("FOLDER", "REPOSITORY") or str(argument.metavar).endswith("DIR"):
        vars(argument)["complete"] = shtab.DIRECTORY
    elif argument.metavar in ("FILE", "PLAN") or argument.type is Path:
        vars(argument)["complete"] = shtab.FILE
    elif shell == "zsh" and not (argument.option_strings or argument.choices):
        # zsh completes options at a positional argument only if that has a word list, even an empty one.
        vars(argument)["complete"] = {"zsh": "()"}
