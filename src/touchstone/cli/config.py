"""`touchstone config`"""

import difflib
import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from touchstone.cli import output
from touchstone.config.effective import DEFAULT, Entry
from touchstone.config.harnesses import registry_file
from touchstone.config.json_schema import layer_schema
from touchstone.config.migrate import Migration, plan_version_1, plan_version_2
from touchstone.config.reference import reference_page
from touchstone.config.values import TimeZoneName
from touchstone.core.errors import Blocked
from touchstone.pipeline.inspection import inspect
from touchstone.pipeline.repository import in_container


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Callable[[Namespace], int], summary: str, *, has_json: bool = True) -> ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=action)
        if has_json:
            subparser.add_argument("--json", action="store_true", help="print JSON")
        return subparser

    add("path", _path, "print the files that the configuration comes from")
    add("check", _check, "check every layer, and resolve the harness")
    show = add("show", _show, "print the values that the layers set, each with its source")
    show.add_argument("--effective", action="store_true", help="add the defaults")
    explain = add("explain", _explain, "print one value and where it is set")
    explain.add_argument("field", metavar="FIELD", help="a dotted key, such as engine.model")
    schema = add("schema", _schema, "print a JSON Schema for editors", has_json=False)
    schema.add_argument("--markdown", action="store_true", help="print the reference page instead")
    first = add("migrate", _migrate, "convert an unversioned file to version 1, after a backup", has_json=False)
    first.add_argument("path", type=Path, metavar="PATH", help="the file to convert")
    _configure_v2(add("migrate-v2", _migrate_v2, "convert a version 1 file to version 2", has_json=False))


def _configure_v2(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="the file to convert")
    parser.add_argument("--timezone", type=_time_zone, default="UTC", help="of the schedules; version 1 used UTC")
    parser.add_argument("--hourly-minute", type=_minute, default=0, metavar="0-59", help='when "hourly" loops run')
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="only show the change, and exit 3 (the default)")
    mode.add_argument("--write", action="store_true", help="make it, after a backup")


def execute(args: Namespace) -> int:
    return int(args.action(args))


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
        refusal = {"ok": False, "problems": [asdict(problem) for problem in error.problems]}
        output.say_json({"status": "blocked", "reason": error.code, "detail": str(error), **refusal})
        return error.exit_code
    if harness:
        detail += f"; its harness is {harness.source or harness.entrypoint} ({harness.revision[:12]})"
    if args.json:
        output.say_json({"status": "ok", "reason": "valid", "detail": detail})
    else:
        output.say(detail)
    return 0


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


def _migrate(args: Namespace) -> int:
    return _write(plan_version_1(args.path))


def _migrate_v2(args: Namespace) -> int:
    migration = plan_version_2(args.path, args.timezone, args.hourly_minute)
    if args.write:
        return _write(migration)
    output.report(migration.notes)
    before, after = (content.decode("utf-8-sig").splitlines() for content in (migration.before, migration.after))
    output.say("\n".join(difflib.unified_diff(before, after, str(args.path), str(args.path), lineterm="")))
    output.say(f"Nothing was written. --write makes this change, and creates {migration.generated_file}.")
    return Blocked.exit_code


def _write(migration: Migration) -> int:
    backup = migration.write()
    output.report(migration.notes)
    output.say(f"{migration.file} is now at version {migration.version + 1}; the old file is {backup}")
    if migration.generated:
        output.say(f"Commit {migration.generated_file} with it.")
    return 0


def _time_zone(text: str) -> str:
    try:
        return TypeAdapter[str](TimeZoneName).validate_python(text)
    except ValidationError as error:
        raise ArgumentTypeError(str(error.errors()[0]["ctx"]["error"])) from None


def _minute(text: str) -> int:
    if not (text.isdecimal() and int(text) < 60):
        raise ArgumentTypeError("write a minute from 0 to 59")
    return int(text)
