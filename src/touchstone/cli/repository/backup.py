"""`touchstone backup` and `restore`"""

import os
import stat
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.app.repository import open_for_upkeep, open_repository
from touchstone.app.restoring import report_again, restore
from touchstone.cli import options, output
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.state.backup import SEALED_AS, make_backup
from touchstone.system import folders, sealing


def configure_backup(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file, or - for standard output")
    parser.add_argument("--encrypt", action="store_true", help=f"with AES-256-GCM, under ${sealing.KEY_VARIABLE}")
    options.add_json_option(parser)


def execute_backup(args: Namespace) -> int:
    if args.file == "-" and args.json:
        raise UsageError("bad-arguments", "the backup itself goes to standard output; name a file, or leave out --json")
    if args.file == "-" and sys.stdout.isatty():
        raise UsageError("bad-arguments", "a backup is binary; redirect it to a file (in Compose, use `exec -T`)")
    if args.file != "-" and Path(args.file).exists():
        raise UsageError("file-exists", "this exists already; name a new file", path=args.file)
    if not Path(args.file).parent.is_dir():
        raise UsageError("folder-missing", "its folder does not exist; create that first", path=args.file)
    if args.file != "-" and not os.access(Path(args.file).parent, os.W_OK):
        fix = "name another, or from a container use `docker compose exec -T SERVICE touchstone backup - > FILE`"
        raise UsageError("folder-unwritable", f"its folder cannot be written; {fix}", path=args.file)
    repository = open_repository(args.config)
    content = make_backup(repository.state, repository.name)
    if args.encrypt:
        content = sealing.seal(content, SEALED_AS)
    if args.file == "-":
        _make_private(sys.stdout.fileno())
        sys.stdout.buffer.write(content)
        return 0
    folders.write_privately(Path(args.file), content)
    facts = {"repository": repository.name, "changed": [args.file]}
    return output.answer(args, facts, f"Saved the state of {repository.name} in {args.file}.")


def _make_private(handle: int) -> None:
    """Sets mode 600 on redirected output. A backup holds source code, and the shell's umask may expose it."""
    found = os.fstat(handle)
    if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid():
        os.fchmod(handle, 0o600)


def configure_restore(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="a file from `touchstone backup`, or - for standard input"
    )
    parser.add_argument("--renamed-from", metavar="NAME", help="the repository's name when FILE was made")
    parser.add_argument("--empty", action="store_true", help="in place of FILE: start a new database, with the pauses")
    options.add_json_option(parser)


def execute_restore(args: Namespace) -> int:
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
