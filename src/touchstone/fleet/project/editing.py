"""Writes and edits a project file. Nothing is saved unless the result loads."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from touchstone.config.checks.faults import quoted, suggest
from touchstone.config.toml.document import Data, decode, encode, table
from touchstone.config.toml.edits import Retire, edited_data
from touchstone.core.errors import UsageError
from touchstone.fleet.project.loader import Project, check_project
from touchstone.fleet.project.member import Member
from touchstone.fleet.project.places import read_document
from touchstone.system import folders, templates


def create_project(path: Path, name: str, engine: str, forge: Data, members: Mapping[str, Data]) -> Project:
    if os.path.lexists(path):
        raise UsageError(
            "file-exists",
            "this exists already; use `touchstone fleet add`, or --organization",
            path=str(path),
        )
    head = templates.render(
        "touchstone-project.toml.j2",
        name=tomlkit.item(name).as_string(),
        engine=engine,
        forge=tomlkit.dumps(forge),
    )
    text = head + "".join(_member_table(slug, members[slug]) for slug in sorted(members))
    return _save(path, text.encode(), None)


def preview_member(path: Path, slug: str, entry: Data, checkouts: Path | None) -> Member:
    """The member that `add_members` would add."""
    project = check_project(path, _with_members(path, {slug: entry}), checkouts)
    return next(member for member in project.members if member.slug == slug)


def add_members(path: Path, entries: Mapping[str, Data], checkouts: Path | None) -> Project:
    return _save(path, _with_members(path, entries), checkouts)


def _with_members(path: Path, entries: Mapping[str, Data]) -> bytes:
    members, text, content = _read(path)
    known = {slug.lower() for slug in members}
    if slug := next((slug for slug in entries if slug.lower() in known), None):
        raise UsageError("duplicate-member", f"{quoted(slug)} is a member already", path=str(path))
    newline = "\r\n" if "\r\n" in text else "\n"
    added = ("" if text.endswith("\n") else "\n") + "".join(_member_table(*each) for each in entries.items())
    return encode(text + added.replace("\n", newline), like=content)


def remove_member(path: Path, slug: str, checkouts: Path | None) -> Project:
    """Removes the member's own lines. A comment on a line of its own may be about anything, so it stays."""
    members, text, content = _read(path)
    name = next((known for known in members if known.lower() == slug.lower()), None)
    if name is None:
        raise UsageError("unknown-member", f"unknown member {quoted(slug)}{suggest(slug, members)}", path=str(path))
    if len(members) == 1:
        raise UsageError("last-member", "a project needs one member; delete the file instead", path=str(path))
    edit = Retire(("member", name))
    pairs = zip(text.split("\n"), edit.rewrite(text).split("\n"), strict=False)
    kept = "\n".join(after for before, after in pairs if after != f"# {before}")
    if tomllib.loads(kept) != edited_data(tomllib.loads(text), [edit]):
        raise UsageError(
            "edit-refused", f"{quoted(name)} is written in a form that needs editing by hand", path=str(path)
        )
    return _save(path, encode(kept, like=content), checkouts)


def default_forge(path: Path) -> Data:
    return table(table(read_document(path, "--project").data.get("defaults")).get("forge"))


def _read(path: Path) -> tuple[Data, str, bytes]:
    members = table(read_document(path, "--project").data.get("member"))
    content = path.read_bytes()
    return members, decode(content, str(path)), content


def _member_table(slug: str, entry: Data) -> str:
    return "\n" + tomlkit.dumps({"member": {slug: entry}})


def _save(path: Path, content: bytes, checkouts: Path | None) -> Project:
    project = check_project(path, content, checkouts)
    folders.replace(path, content)
    return project
