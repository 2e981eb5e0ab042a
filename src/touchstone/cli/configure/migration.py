"""`touchstone config migrate` and `migrate-v2`"""

import difflib
from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from touchstone.cli import options, output
from touchstone.config.migrate import Migration, plan_version_1, plan_version_2
from touchstone.config.values import TimeZoneName
from touchstone.core.errors import Blocked
from touchstone.onboarding.questions import reader_of


def add_commands(commands: options.Subcommands) -> None:
    first = commands.add("migrate", _migrate, "convert an unversioned file to version 1, after a backup")
    second = commands.add("migrate-v2", _migrate_v2, "convert a version 1 file to version 2")
    for parser in (first, second):
        parser.add_argument("path", type=Path, metavar="FILE", help="the file to convert")
    add, minute = second.add_argument, options.whole_number(0, 59)
    add("--timezone", type=_time_zone, default="UTC", metavar="ZONE", help="of the schedules; version 1 used UTC")
    add("--hourly-minute", type=minute, default=0, metavar="0-59", help='when "hourly" loops run')
    mode = second.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="only show the change, and exit 3 (the default)")
    mode.add_argument("--write", action="store_true", help="make it, after a backup")


def _migrate(args: Namespace) -> int:
    return _write(args, plan_version_1(args.path))


def _migrate_v2(args: Namespace) -> int:
    migration = plan_version_2(args.path, args.timezone, args.hourly_minute)
    if args.write:
        return _write(args, migration)
    output.report(migration.notes)
    before, after = (content.decode("utf-8-sig").splitlines() for content in (migration.before, migration.after))
    diff = "\n".join(difflib.unified_diff(before, after, str(args.path), str(args.path), lineterm=""))
    said = f"Nothing was written. --write makes this change, and creates {migration.generated_file}."
    return output.answer(args, {"changed": [], "diff": diff}, diff, said, code=Blocked.exit_code)


def _write(args: Namespace, migration: Migration) -> int:
    backup = migration.write()
    output.report(migration.notes)
    changed = [str(migration.file)]
    lines = [f"{migration.file} is now at version {migration.version + 1}; the old file is {backup}"]
    if migration.generated:
        changed.append(str(migration.generated_file))
        lines.append(f"Commit {migration.generated_file} with it.")
    return output.answer(args, {"changed": changed, "backups": [str(backup)]}, *lines)


def _time_zone(text: str) -> str:
    try:
        return reader_of(TimeZoneName)(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
