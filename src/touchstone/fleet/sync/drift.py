"""How a member's files, and the settings that they give, differ from what the project file asks for."""

import codecs
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from touchstone.config.checks.faults import dotted
from touchstone.config.files import Files
from touchstone.config.loader import resolve
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Document
from touchstone.config.toml.edits import with_link
from touchstone.config.toml.lines import Key
from touchstone.core.errors import ConfigError, TouchstoneError
from touchstone.fleet.project.member import (
    EXTENDS_LINE,
    FRAGMENT_PATH,
    MINIMAL_CONFIG,
    Member,
    extends_fragment,
    own_document,
)
from touchstone.fleet.project.shared_files import short_digest

_as_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Difference:
    """One changed setting. None stands for a setting that has no value."""

    field: str
    before: object
    after: object


def differences(files: Files, synced: Settings) -> list[Difference]:
    """The settings that a sync changes. A table that is added or removed is shown without its default values."""
    present = _loaded(files)
    written = _values(present, only_written=True) | _values(synced, only_written=True)
    before, after = (_values(present), _values(synced)) if present else ({}, written)
    keys = sorted((before.keys() & after.keys()) | written.keys(), key=dotted)
    found = (Difference(dotted(key), before.get(key), after.get(key)) for key in keys)
    return [each for each in found if each.before != each.after and each.field != "version"]


def diff_lines(found: Sequence[Difference]) -> list[str]:
    return [
        f"{sign} {each.field} = {_as_json(value)}"
        for each in found
        for sign, value in (("-", each.before), ("+", each.after))
        if value is not None
    ]


def _loaded(files: Files) -> Settings | None:
    """The settings in effect now; None if the files are absent or do not load."""
    try:
        own = own_document(files)
        return resolve(own, CONFIG_NAME, files).settings if own else None
    except ConfigError:
        return None


def _values(settings: Settings | None, *, only_written: bool = False) -> dict[Key, object]:
    if settings is None:
        return {}
    data = settings.model_dump(mode="json", exclude_unset=only_written, exclude={"extends", "generated"})
    return dict(_leaves(data, ()))


def _leaves(node: object, key: Key) -> Iterator[tuple[Key, object]]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _leaves(child, (*key, name))
    elif isinstance(node, list) and node and isinstance(node[0], dict):
        for index, child in enumerate(node):
            yield from _leaves(child, (*key, index))
    else:
        yield key, node


def standing(member: Member, files: Files) -> Literal["current", "drifted", "absent"]:
    found = _plain(files, FRAGMENT_PATH)
    if found is None:
        return "absent"
    own = own_document(files) if found == member.fragment and not _shared_changes(member, files, found) else None
    return "current" if own and extends_fragment(own) else "drifted"


def changes(member: Member, files: Files) -> dict[str, bytes | None]:
    """The files to write, by path, to make the member current. None removes one."""
    found = _plain(files, FRAGMENT_PATH)
    wanted = _shared_changes(member, files, found)
    if found != member.fragment:
        wanted[FRAGMENT_PATH] = member.fragment
    own = own_document(files)
    if own is None:
        wanted[CONFIG_NAME] = MINIMAL_CONFIG
    elif not extends_fragment(own):
        wanted[CONFIG_NAME] = _with_extends(own, files.read(CONFIG_NAME) or b"")
    return wanted


def file_differences(member: Member, files: Files) -> list[Difference]:
    """Each shared brief or pipeline that is added, changed or removed, with its digest before and after."""
    changed = sorted(_shared_changes(member, files, _plain(files, FRAGMENT_PATH)).items())
    return [Difference(path, _digest(_plain(files, path)), _digest(content)) for path, content in changed]


def _shared_changes(member: Member, files: Files, fragment: bytes | None) -> dict[str, bytes | None]:
    leftovers = member.delivery.leftovers(fragment or b"")
    wanted: dict[str, bytes | None] = {**dict.fromkeys(sorted(leftovers)), **member.delivery.contents}
    return {path: content for path, content in wanted.items() if _plain(files, path) != content}


def _digest(content: bytes | None) -> str | None:
    return None if content is None else short_digest(content)


def _plain(files: Files, path: str) -> bytes | None:
    found = files.read(path)
    return None if found is None else found.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _with_extends(own: Document, content: bytes) -> bytes:
    if "extends" in own.data:
        message = f"it extends another file, which would be lost; move its settings here and set {EXTENDS_LINE}"
        raise TouchstoneError("extends-elsewhere", message, path=own.path, line=own.line_of(("extends",)))
    return with_link(content, "extends", FRAGMENT_PATH)
