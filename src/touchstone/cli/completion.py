"""`touchstone completion`: a static script, so that pressing Tab starts no Python."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import shtab

from touchstone.cli.tree import arguments, walk, whole_parser


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that will load the script")


def execute(args: Namespace) -> int:
    print(script(args.shell))
    return 0


def script(shell: str) -> str:
    root = whole_parser()
    for parser, _ in walk(root):
        for argument in arguments(parser):
            if argument.metavar == "FOLDER":
                vars(argument)["complete"] = shtab.DIRECTORY
            elif argument.metavar == "FILE" or argument.type is Path:
                vars(argument)["complete"] = shtab.FILE
    return shtab.complete(root, shell)
