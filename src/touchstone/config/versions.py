"""Converts older formats of touchstone.toml, as edits. Loading applies them to the data, and migrating to the text."""

from collections.abc import Iterator

from touchstone.config.checks.faults import Fault, dotted
from touchstone.config.files import BUILTIN, Files
from touchstone.config.toml.document import Data, Document, table
from touchstone.config.toml.edits import Edit, Move, Retire, Set

_UNVERSIONED_KEYS = ("repo_path", "state_dir", "forge", "engine", "execution", "git", "loop")
_SINCE_VERSION_2 = ("generated", "timezone", "target", "metadata")
_BUNDLED_BRIEFS = {f"briefs/{name}.md": BUILTIN + name for name in ("code-audit", "harness-review")}
_MIGRATE_V2 = "`touchstone config migrate-v2 FILE --write`"


def is_version(document: Document, version: int) -> bool:
    return type(document.data.get("version")) is int and document.data["version"] == version


def is_unversioned(document: Document) -> bool:
    return "version" not in document.data and "repo_path" in document.data


def outdated(document: Document) -> Fault | None:
    """A fault that says how to convert a file that is unversioned or, in a fleet, of version 1."""
    if is_unversioned(document):
        message = "this file is in the unversioned format; convert it with `touchstone config migrate FILE`"
        return Fault("unsupported-version", ("repo_path",), message, document=document)
    if is_version(document, 1):
        message = f"version 1 cannot take a fleet's settings; run {_MIGRATE_V2} on this file, push it, and sync again"
        return Fault("unsupported-version", ("version",), message, document=document)
    return None


def too_new_for_version_1(document: Document) -> Iterator[Fault]:
    message = f"version 1 has no such key; set version = 2, or remove it and run {_MIGRATE_V2}"
    for name in _SINCE_VERSION_2:
        if name in document.data:
            yield Fault("unsupported-version", (name,), message, document=document)


def to_version_1(data: Data, files: Files) -> Iterator[Edit]:
    for name in data:
        if name not in _UNVERSIONED_KEYS:
            yield Retire((name,), f"{dotted((name,))} meant nothing in the unversioned format, and is now a comment")
    yield Set(("version",), 1)
    yield Move("repo_path", ("project", "path"))
    forge = table(data.get("forge"))
    if "slug" in forge and "required_workflows" not in forge:
        yield Set(("forge", "required_workflows"), [], after="slug")
    if "slug" in forge and "provider" not in forge:
        yield Set(("forge", "provider"), "github", after="slug")
    for name in ("audit_label", "harness_label"):
        if name in forge:
            yield Retire(("forge", name), f"forge.{name} is retired, as each loop has its own label")
    for name, loop in table(data.get("loop")).items():
        yield from _bundled_brief(name, table(loop), files)


def to_version_2(data: Data) -> Iterator[Edit]:
    yield Set(("version",), 2)
    if "extends" in data:
        yield Retire(("extends",), "version 1 ignores extends, so it is now a comment; restore it to use that file")


def anchored_schedules(data: Data, minute: int) -> Iterator[Edit]:
    anchored = f"hourly@{minute:02}"
    for name, loop in table(data.get("loop")).items():
        if "".join(str(table(loop).get("schedule")).split()).lower() == "hourly":
            key = ("loop", name, "schedule")
            yield Set(key, anchored, note=f'{dotted(key)} becomes "{anchored}"; --hourly-minute chooses the minute')


def _bundled_brief(name: str, loop: Data, files: Files) -> Iterator[Edit]:
    brief = str(loop.get("brief"))
    builtin = _BUNDLED_BRIEFS.get(brief, brief)
    if builtin != brief:
        key = ("loop", name, "brief")
        if files.read(brief) is None:
            yield Set(key, builtin)
        else:
            yield Set(key, brief, note=f'{dotted(key)} stays your own file; "{builtin}" is the built-in one')
    if builtin == f"{BUILTIN}harness-review" and "drafts_hold_slot" not in loop:
        yield Set(("loop", name, "drafts_hold_slot"), True, after="brief")
