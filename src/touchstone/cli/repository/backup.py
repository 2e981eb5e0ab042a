"""`touchstone backup`"""

import os
import stat
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.core.errors import UsageError
from touchstone.state.backup import SEALED_AS, make_backup
from touchstone.system import folders, sealing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file, or - for standard output")
    parser.add_argument("--encrypt", action="store_true", help=f"with AES-256-GCM, under ${sealing.KEY_VARIABLE}")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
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
        _close_to_others(sys.stdout.fileno())
        sys.stdout.buffer.write(content)
        return 0
    folders.write_privately(Path(args.file), content)
    facts = {"repository": repository.name, "changed": [args.file]}
    return output.answer(args, facts, f"Saved the state of {repository.name} in {args.file}.")


def _close_to_others(handle: int) -> None:
    """A shell makes the file of a redirection under its own umask, and a backup holds source code."""
    found = os.fstat(handle)
    if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid():
        os.fchmod(handle, 0o600)
