"""Chooses the lines of a failed command's output that say what went wrong."""

import re

from touchstone.core import sanitize

_LINE_CHARACTERS = 400
_BEFORE, _AFTER = 2, 6
_LAST_LINES = 10
_GAP = "[…]"
_FAILURE = re.compile(
    r"(?:Error|Exception)\b|\b(?i:error|fail|failed|failure|fatal|panic|panicked|assert|assertion|traceback)\b"
    r"|^\s*(?:not ok\b|[✕✖✗●])"
)
_PLACE = re.compile(r"\w\.\w{1,8}[:(]\d+")
_HARMLESS = re.compile(r"\bPASS(?:ED)?\b|^\s*(?:ok\b|[✓✔])|\.\.\. ok$|\b(?i:warning)\b|\b0 (?:failed|errors)\b")


def relevant_part(output: str, limit: int) -> str:
    """At most `limit` characters: the last lines, then those around failures, then those that name a file's line."""
    if len(output) <= limit:
        return output
    lines = [sanitize.shorten(line, _LINE_CHARACTERS) for line in output.splitlines()]
    backwards = range(len(lines) - 1, -1, -1)
    signs = [
        at
        for pattern in (_FAILURE, _PLACE)
        for at, line in enumerate(lines)
        if pattern.search(line) and not _HARMLESS.search(line)
    ]
    around = [near for at in signs for near in (*range(at, at + _AFTER + 1), *range(at - _BEFORE, at))]
    kept, room = set(), limit
    for at in dict.fromkeys([*backwards[: min(_LAST_LINES, limit // _LINE_CHARACTERS // 3)], *around, *backwards]):
        if 0 <= at < len(lines):
            room -= len(lines[at]) + len(_GAP) + 2
            if room < 0:
                break
            kept.add(at)
    return "\n".join(lines[at] if at - 1 in kept or not at else f"{_GAP}\n{lines[at]}" for at in sorted(kept))
