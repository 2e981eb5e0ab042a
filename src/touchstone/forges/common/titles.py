"""A draft marked in its title: Gitea's only way, and ours where GitHub offers no drafts."""

import re

from touchstone.core import sanitize

_LONGEST = 255
_MARK = re.compile(r"(?:WIP:|\[WIP\])\s*", re.IGNORECASE)
# Wider than our own mark, because a Gitea server may be set to know others.
_LIKE_A_MARK = re.compile(r"\W*(?:WIP|draft)", re.IGNORECASE)
_INVISIBLE = "\u2060"


def write_title(title: str, *, marked: bool) -> str:
    guard = _INVISIBLE if _LIKE_A_MARK.match(title) else ""
    return sanitize.shorten(f"{'WIP: ' if marked else ''}{guard}{title}", _LONGEST)


def read_title(stored: str) -> tuple[str, bool]:
    """The title as it was meant, and whether it was marked as a draft."""
    mark = _MARK.match(stored)
    return stored[mark.end() if mark else 0 :].removeprefix(_INVISIBLE), mark is not None
