"""Reads one TOML file. Anyone may have written it, so time and memory grow only in proportion to its length."""

import codecs
import re
import tomllib
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from touchstone.config.checks.pasted import hide
from touchstone.config.toml.lines import Key, index_lines
from touchstone.core import limits
from touchstone.core.errors import ConfigError, Problem

Data = dict[str, Any]

_INTEGERS = range(-(2**63), 2**63)
_SPACES = " \t\r\n\u00a0\u200b\u3000\ufeff"
_ARGUMENTS = ("argv", "review_argv", "command", "setup", "args", "extra_args")
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
# What the failing line looks like, and the fix. The line is never shown: it may hold a credential.
_SYNTAX_FIXES = {
    r"\r.": "save the file with LF or CRLF line endings",
    r"^[\w./-]+\.toml$": "it looks like a symbolic link that was saved as text; put the file itself here",
    r"^```": "remove the Markdown fence around the file",
    r"^[^\"']*[\u201c\u201d\u2018\u2019]": "replace the curly quotes with straight ones",
    r"[\u00a0\u200b\u3000\ufeff]": "the line has an invisible character or a special space; retype it",
    r"^\s*\[[^\"']*/": 'quote a name that has a slash, as in [member."owner/name"]',
    r'= *"[^"]*\\': "put text that has backslashes in single quotes",
    r"= *(?:True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"= *(?!true\b|false\b)[A-Za-z./~]": "put text in double quotes",
}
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
    """The text is too large or too deep. The message gives the limit and the fix, and quotes none of the text."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def loads(text: str) -> dict[str, Any]:
    """Parses TOML within the limits. Raises OverLimit, or another ValueError if the text is not TOML."""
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


@dataclass(frozen=True, eq=False)
class Document:
    """A parsed file. `data` may be shared between documents, so it must not be changed."""

    path: str
    text: str = field(repr=False)
    data: Data = field(repr=False)

    def line_of(self, key: Key) -> int | None:
        """The line of the key or, when it is not written, of the nearest table around it."""
        nearest = (self._lines.get(key[:length]) for length in range(len(key), 0, -1))
        return next(filter(None, nearest), 1 if self.text else None)

    @cached_property
    def _lines(self) -> dict[Key, int]:
        return index_lines(self.text)


def table(value: object) -> Data:
    """The value if it is a table, or else an empty one. The schema check reports the wrong type."""
    return value if isinstance(value, dict) else {}


def array(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def decode(content: bytes, path: str) -> str:
    if len(content) > limits.CONFIG_BYTES:
        message = f"the file is over the limit of {limits.CONFIG_BYTES // limits.MIB} MiB; shorten it"
        raise _refusal("config-too-large", message, path)
    not_utf8 = "the file is not UTF-8 text; save it as UTF-8"
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _refusal("config-encoding", not_utf8, path, line) from None
    if "\0" in text:
        raise _refusal("config-encoding", not_utf8, path)
    return text


def plain_text(content: bytes, path: str) -> str:
    """Decodes a text file, such as a brief, with LF line endings. An empty file is refused."""
    text = re.sub("\r\n?", "\n", decode(content, path))
    if not text.strip():
        raise _refusal("config-empty", "the file is empty; fill it in, or do without it", path)
    return text


def encode(text: str, *, like: bytes) -> bytes:
    """Encodes as UTF-8, with a byte order mark if `like` has one."""
    return text.encode("utf-8-sig" if like.startswith(codecs.BOM_UTF8) else "utf-8")


def parse(content: bytes, path: str) -> Document:
    text = decode(content, path)
    try:
        return Document(path, text, _parse_text(text))
    except OverLimit as error:
        raise _refusal("config-syntax", str(error), path, error.line) from None
    except _HugeInteger as error:
        message = "a whole number is over TOML's limit of 64 bits; write a smaller one"
        raise _refusal("config-syntax", message, path, index_lines(text).get(error.args[0])) from None
    except ValueError as error:
        raise _syntax_error(str(error), text, path) from None


class _HugeInteger(Exception):
    """An integer over 64 bits. The argument is its key."""


# Most members of a fleet hold the same few files.
@lru_cache(maxsize=32)
def _parse_text(text: str) -> Data:
    data = loads(text)
    _trim(data, ())
    return data


def _trim(node: Any, key: Key) -> None:
    """Remove the spaces around each value, before anything merges or compares it."""
    for part, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            _trim(value, (*key, part))
        elif isinstance(value, str) and (trimmed := value.strip(_SPACES)) != value and not _is_verbatim(node, key):
            node[part] = trimmed
        elif isinstance(value, int) and value not in _INTEGERS:
            raise _HugeInteger((*key, part))


def _is_verbatim(node: object, key: Key) -> bool:
    """Whether spaces are kept: in a command's arguments, an SSH host's variables and a brief's placeholders."""
    match key:
        case (*_, "ssh", "env") | (*_, "loop", _, "context"):
            return True
    return isinstance(node, list) and key[-1] in _ARGUMENTS


def _syntax_error(error: str, text: str, path: str) -> ConfigError:
    lines = text.rstrip("\n").split("\n")
    position = _POSITION.search(error)
    number = min(int(position[1]), len(lines)) if position and position[1] else len(lines)
    cause = _POSITION.sub("", error)
    if re.match("Cannot (overwrite|declare)|Duplicate", cause):
        fix = "set each key and table once"
    else:
        fixes = (fix for shape, fix in _SYNTAX_FIXES.items() if re.search(shape, lines[number - 1][:500]))
        fix = next(fixes, "check the quotes, commas and brackets here and on the line before")
    return _refusal("config-syntax", hide(f"not valid TOML ({cause}); {fix}"), path, number)


def _refusal(code: str, message: str, path: str, line: int | None = None) -> ConfigError:
    return ConfigError([Problem(code, message, path=path, line=line)])
