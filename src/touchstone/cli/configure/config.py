"""`touchstone config`"""

import difflib
import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from pathlib import Path

from touchstone.app.inspection import inspect
from touchstone.cli import options, output
from touchstone.config.effective import DEFAULT, Entry
from touchstone.config.harnesses import registry_file
from touchstone.config.migrate import Migration, plan_version_1, plan_version_2
from touchstone.config.reference import layer_schema, reference_page
from touchstone.config.values import TimeZoneName
from touchstone.core.container import in_container
from touchstone.core.errors import Blocked
from touchstone.onboarding.questions import reader_of


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    add = commands.add
    add("path", _path, "print the files that the configuration comes from")
    add("check", _check, "check every layer, and resolve the harness")
    show = add("show", _show, "print the values that the layers set, each with its source")
    show.add_argument("--effective", action="store_true", help="add the defaults")
    explain = add("explain", _explain, "print one value and where it is set")
    explain.add_argument("field", metavar="FIELD", help="a dotted key, such as engine.model")
    schema = add("schema", _schema, "print a JSON Schema for editors", has_json=False)
    schema.add_argument("--markdown", action="store_true", help="print the reference page instead")
    _add_migrations(commands)


def _path(args: Namespace) -> int:
    config = inspect(args.config).config
    names = {"project": config.own.name, "generated": config.settings.generated, "fleet": config.settings.extends}
    paths = {role: name and config.files.describe(name) for role, name in names.items()}
    paths["harness_registry"] = None if in_container() else str(registry_file())
    if args.json:
        output.say_json(paths)
    else:
        output.say("\n".join(f"{role}: {path or 'none'}" for role, path in paths.items()))
    return 0


def _check(args: Namespace) -> int:
    inspection = inspect(args.config)
    output.report(inspection.warnings)
    detail = f"{inspection.config.own.document.path} is valid"
    try:
        harness = inspection.harness()
    except Blocked as error:
        if not args.json:
            raise
        problems = list(map(asdict, error.problems))
        facts = {"status": "blocked", "reason": error.code, "detail": str(error), "problems": problems}
        return output.answer(args, facts, code=error.exit_code)
    if harness:
        detail += f"; its harness is {harness.source or harness.entrypoint} ({harness.revision[:12]})"
    return output.answer(args, {"status": "ok", "reason": "valid", "detail": detail}, detail)


def _show(args: Namespace) -> int:
    inspection = inspect(args.config)
    output.report(inspection.config.warnings)
    entries = [entry for entry in inspection.effective().entries() if args.effective or entry.source != DEFAULT]
    if args.json:
        output.say_json({entry.field: {"value": entry.value, "source": entry.source} for entry in entries})
    else:
        output.say("\n".join(map(_line, entries)))
    return 0


def _explain(args: Namespace) -> int:
    entry = inspect(args.config).effective().explain(args.field)
    if args.json:
        output.say_json({"field": entry.field, "value": entry.value, "source": entry.source})
    else:
        output.say(_line(entry))
    return 0


def _line(entry: Entry) -> str:
    value = "unset" if entry.value is None else json.dumps(entry.value, ensure_ascii=False)
    return f"{entry.field} = {value}  # {', over '.join(entry.places) or entry.source}"


def _schema(args: Namespace) -> int:
    if args.markdown:
        output.say(reference_page().removesuffix("\n"))
    else:
        output.say_json(layer_schema())
    return 0


def _add_migrations(commands: options.Subcommands) -> None:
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
