"""`touchstone restore`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.cli import options, output
from touchstone.core.errors import TouchstoneError
from touchstone.pipeline.repository import open_for_upkeep
from touchstone.state.backup import SEALED_AS, restore_backup
from touchstone.system import sealing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file from `touchstone backup`, or - for standard input")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    content = sys.stdin.buffer.read() if args.file == "-" else Path(args.file).read_bytes()
    repository = open_for_upkeep(args.config)
    with repository.state.locked():
        try:
            if sealing.is_sealed(content):
                content = sealing.unseal(content, SEALED_AS)
            replaced = restore_backup(repository.state, repository.name, content)
        except TouchstoneError as error:
            raise TouchstoneError(error.code, f"{error}. Nothing was changed", path=args.file) from None
    lines = [f"Restored the state of {repository.name}."]
    if replaced:
        lines.append(f"The database that it replaced is in {replaced}.")
    facts = {"repository": repository.name, "backups": [str(replaced)] if replaced else []}
    return output.answer(args, facts, *lines)
