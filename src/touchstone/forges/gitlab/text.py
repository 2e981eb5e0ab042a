"""Keeps GitLab from acting on our titles, descriptions and notes, and gives them back as they were written."""

import re

from touchstone.core import sanitize
from touchstone.core.sanitize import JOINER

_LONGEST_TITLE = 255
# GitLab drops carriage returns before it looks. Its idea of a code block is not Markdown's, so those are no exception.
_QUICK_ACTION = re.compile(r"^([^\S\n]*)(?=/\r*\w[\w\r]*(?:\s|\Z))", re.MULTILINE)
_GUARDED_ACTION = re.compile(rf"^([^\S\n]*){JOINER}(?=/)", re.MULTILINE)
_CODE_BLOCK = re.compile(r"^(`{3,}).*?(?:^\1$|\Z)", re.MULTILINE | re.DOTALL)
_DRAFT_MARKS = re.compile(r"(?:(?:\[draft\]|\(draft\)|draft:)\s*)+", re.IGNORECASE)
_LIKE_A_DRAFT_MARK = re.compile(r"\W*(?:WIP|draft)", re.IGNORECASE)
# An epic, a milestone, a snippet or a label. A title has no Markdown with which to escape them.
_REFERENCE = re.compile(r'([&%$~])(?=[\w"])')
_GUARDED_REFERENCE = re.compile(rf"([&%$~]){JOINER}")


def write_body(body: str) -> str:
    """Puts an invisible character before a line such as `/merge`, so that GitLab does not run it as a quick action."""
    # GitLab closes an issue that a description names, even in a code block.
    guarded = _CODE_BLOCK.sub(lambda block: sanitize.closing_nothing(block[0]), body)
    return _QUICK_ACTION.sub(rf"\1{JOINER}", guarded)


def read_body(stored: str | None) -> str:
    return _GUARDED_ACTION.sub(r"\1", stored or "")


def write_title(title: str, *, draft: bool = False) -> str:
    guard = JOINER if _LIKE_A_DRAFT_MARK.match(title) else ""
    guarded = _REFERENCE.sub(rf"\1{JOINER}", title)
    return sanitize.shorten(f"{'Draft: ' if draft else ''}{guard}{guarded}", _LONGEST_TITLE)


def read_title(stored: str) -> str:
    marks = _DRAFT_MARKS.match(stored)
    return _GUARDED_REFERENCE.sub(r"\1", stored[marks.end() if marks else 0 :].removeprefix(JOINER))
