"""How a member's files differ from what the project file asks for."""

import codecs
import hashlib
from typing import Literal

from touchstone.config.files import Files
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.staged import with_link
from touchstone.config.toml.document import Document
from touchstone.core.errors import TouchstoneError
from touchstone.fleet.project.fragment import FRAGMENT_PATH
from touchstone.fleet.project.member import EXTENDS_LINE, MINIMAL_CONFIG, Member, extends_fragment, own_document
from touchstone.fleet.sync.difference import Difference

Standing = Literal["current", "drifted", "absent"]


def standing(member: Member, files: Files) -> Standing:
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
    """Each of the fleet's briefs and pipelines that comes, changes or goes, by its digest."""
    changed = sorted(_shared_changes(member, files, _plain(files, FRAGMENT_PATH)).items())
    return [Difference(path, _digest(_plain(files, path)), _digest(content)) for path, content in changed]


def _shared_changes(member: Member, files: Files, fragment: bytes | None) -> dict[str, bytes | None]:
    leftovers = member.delivery.leftovers(fragment or b"")
    wanted: dict[str, bytes | None] = {**dict.fromkeys(sorted(leftovers)), **member.delivery.contents}
    return {path: content for path, content in wanted.items() if _plain(files, path) != content}


def _digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()[:12]


def _plain(files: Files, path: str) -> bytes | None:
    found = files.read(path)
    return None if found is None else found.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _with_extends(own: Document, content: bytes) -> bytes:
    if "extends" in own.data:
        message = f"it extends another file, which would be lost; move its settings here and set {EXTENDS_LINE}"
        raise TouchstoneError("extends-elsewhere", message, path=own.path, line=own.line_of(("extends",)))
    return with_link(content, "extends", FRAGMENT_PATH)
