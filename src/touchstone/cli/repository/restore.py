"""`touchstone restore`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.app.repository import open_for_upkeep
from touchstone.app.restoring import report_again, restore
from touchstone.cli import options, output
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.state.backup import SEALED_AS
from touchstone.system import sealing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="a file from `touchstone backup`, or - for standard input"
    )
    parser.add_argument("--renamed-from", metavar="NAME", help="the repository's name when FILE was made")
    parser.add_argument("--empty", action="store_true", help="in place of FILE: start a new database, with the pauses")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    if args.empty == (args.file is not None):
        raise UsageError("bad-arguments", "name the backup's FILE, or with no backup give --empty, but not both")
    content = None if args.empty else sys.stdin.buffer.read() if args.file == "-" else Path(args.file).read_bytes()
    repository = open_for_upkeep(args.config)
    with repository.state.locked():
        try:
            if content and sealing.is_sealed(content):
                content = sealing.unseal(content, SEALED_AS)
            replaced = restore(repository, content, args.renamed_from or repository.name)
        except TouchstoneError as error:
            raise TouchstoneError(error.code, f"{error}. Nothing was changed", path=args.file) from None
        pauses = report_again(repository)
    afresh = f"{repository.name} has a new database. Its next run finds its pull requests again on the forge."
    lines = [afresh if args.empty else f"Restored the state of {repository.name}."]
    if replaced:
        lines.append(f"What it replaced is in {replaced}.")
    lines += [f"{loop}: {pause.detail}" for loop, pause in pauses.items()]
    facts = {"repository": repository.name, "backups": [str(replaced)] if replaced else []}
    return output.answer(args, facts, *lines)
