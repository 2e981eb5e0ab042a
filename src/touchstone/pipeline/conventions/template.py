"""Keeps the repository's pull request template. It follows our own text, so nothing in it can hide the proof."""

import posixpath
import re

from touchstone.config.files import CommitFiles
from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import DescriptionRules
from touchstone.system.mirror import Mirror

# A marker, with the keys of its leads, must still fit.
_MARKER_ROOM = 7_500
_LONGEST_TEMPLATE = 20_000
_START, _END = "<!-- touchstone-template -->", "<!-- touchstone-template-end -->"
_CUT = "\n\n(The template is cut here, as a description can be no longer.)"
_FRONT_MATTER = re.compile(r"\A---\n(?:(?:[\w-]+:.*|[ -] .*|)\n)+?---(?:\n|\Z)")
_TICKED = re.compile(r"^([ \t>]*(?:[-*+]|\d+[.)])[ \t]+)\[[xX]\]", re.MULTILINE)


def find_template(mirror: Mirror, commit: str, rules: DescriptionRules) -> str:
    """The template that the commit has, ready to be shown. It is empty if there is none."""
    folders = {posixpath.dirname(path) for path in rules.templates}
    listed = mirror.git.paths("ls-tree", "-z", "--name-only", commit, *(f"{each or '.'}/" for each in folders))
    present, files = {path.lower(): path for path in listed}, CommitFiles(mirror, commit)
    for path in filter(None, (present.get(path.lower()) for path in rules.templates)):
        try:
            content = files.read(path)
        except TouchstoneError:
            continue  # It is a broken link.
        if content is not None:
            return _cleaned(content)
    return ""


def with_template(body: str, template: str, longest: int) -> str:
    """The body with the template after it. If both do not fit, the template is cut first."""
    room = longest - _MARKER_ROOM
    body = sanitize.shorten(body, room)
    room = min(room - len(body) - len(_START + _END + _CUT) - 20, _LONGEST_TEMPLATE)
    if not template or room <= 0:
        return body
    if len(template) > room:
        template = template[:room].rpartition("\n")[0] + _CUT
    return f"{body.rstrip()}\n\n{_START}\n\n---\n\n{template}\n\n{_END}\n"


def with_answers(body: str, old_body: str, longest: int) -> str:
    """The `body` of a revision, with the template as people have filled it in since."""
    new, old = _section(body), _section(old_body)
    kept = body[: new.start] + old_body[old] + body[new.stop :] if new and old else body
    return kept if len(kept) <= longest - _MARKER_ROOM else body


def _section(body: str) -> slice | None:
    start, end = body.rfind(f"\n{_START}"), body.rfind(f"\n{_END}")
    return slice(start, end) if 0 <= start < end else None


def _cleaned(content: bytes) -> str:
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    text = sanitize.printable(re.sub(r"\r\n?", "\n", text[: 2 * _LONGEST_TEMPLATE]))
    text = _TICKED.sub(r"\1[ ]", _FRONT_MATTER.sub("", text)).replace("<!-- touchstone", "<!--  touchstone")
    # An example such as "Fixes #123" would close that issue.
    return sanitize.closing_nothing(text).strip("\n").rstrip()
