"""Parses TOML that anyone may have written, in time and memory that grow only with its length."""

import re
import tomllib
from typing import Any

DEEPEST = 32
LONGEST_WORD = 1_000
MOST_ENTRIES = 500_000
MOST_LINES = 1_000_000

_TOO_DEEP = f"keys or values nest past the limit of {DEEPEST} deep; flatten them"
# Each alternative also ends where its closing mark is missing, so that no text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r'""".*?(?:(?<!\\)"{3,5}|\Z)'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"[^\n]*?(?:(?<!\\)"|(?=\n)|\Z)'
    r"|'[^'\n]*'?"
    r"|#[^\n]*",
    re.DOTALL,
)
_REFUSED = {
    # `tomllib` needs memory in the square of a dotted key's parts.
    rf"\.(?:[^.=,\[\]{{}}\n]*\.){{{DEEPEST - 1}}}": _TOO_DEEP,
    rf"(?<![\w-])[\w-]{{{LONGEST_WORD + 1}}}": (
        f"a number or an unquoted name is over the limit of {LONGEST_WORD:,} characters; shorten it"
    ),
}


class OverLimit(ValueError):
    """The message gives the limit and the fix, and quotes nothing from the file."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def loads(text: str) -> dict[str, Any]:
    """Raises OverLimit, or another ValueError when the text is not TOML."""
    _check_text(text)
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise OverLimit(_TOO_DEEP) from None
    _check_depth(data, 1)
    return data


def _check_text(text: str) -> None:
    if text.count("\n") > MOST_LINES:
        raise OverLimit(f"it is over the limit of {MOST_LINES:,} lines; shorten it")
    # Once escaped backslashes are gone, a backslash before a quote always escapes it.
    bare = _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text.replace("\\\\", "__"))
    if sum(map(bare.count, "=,.[{")) > MOST_ENTRIES:
        raise OverLimit(f"it is over the limit of {MOST_ENTRIES:,} keys, tables and items; shorten it")
    for pattern, message in _REFUSED.items():
        if found := re.search(pattern, bare):
            raise OverLimit(message, bare.count("\n", 0, found.start()) + 1)


def _check_depth(node: dict[str, Any] | list[Any], depth: int) -> None:
    if depth >= DEEPEST and node:
        raise OverLimit(_TOO_DEEP)
    for value in node.values() if isinstance(node, dict) else node:
        if isinstance(value, dict | list):
            _check_depth(value, depth + 1)
