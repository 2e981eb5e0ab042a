"""Splits a file of any language into tokens, and notes the definition or section that holds each line."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

Scope = tuple[str, ...]


class View(IntEnum):
    """How much of a file counts. Each view sees more than the one before."""

    CODE = 0
    IMPORTS_AND_INDENTS = 1
    TEXT = 2


PROSE = {".md", ".mdx", ".rst", ".txt", ".adoc"}
_PYTHON = {".py", ".pyi"}
_INDENTED = {*_PYTHON, ".yaml", ".yml"}
_SECTIONED = {".toml", ".ini", ".cfg"}
_NESTED = {".yaml", ".yml", ".json"}
_HASH_COMMENTS = {*_INDENTED, *_SECTIONED, "", ".sh", ".bash", ".rb", ".pl", ".r", ".tf", ".ex", ".exs", ".mk"}

_WORD_OR_SIGN = r"\w+|[=!]==?|[<>+*/%|&:-]=|&&|\|\||\?[.?]|[=-]>|\*\*|//|\S"
_STRING = r"""|"(?:\\.|[^"\\\n]){0,500}"|'(?:\\.|[^'\\\n]){0,500}'|"""
_WITH_HASH = re.compile(r'(?P<note>#.*|(?<!.)[ \t]*"""(?s:.*?)(?:"""|\Z))' + _STRING + _WORD_OR_SIGN)
_WITH_SLASH = re.compile(r"(?P<note>(?<!:)//.*|(?<!\w)/\*(?s:.*?)(?:\*/|\Z))" + _STRING + _WORD_OR_SIGN)
_PLAIN = re.compile(r"\w+|\S")
_VERBATIM = re.compile(r"\w+|[^\S\n]+|\S")

_IMPORT = re.compile(
    r"import\b(?! [(.=] \S)|from [\w. ]+ import\b|(pub )?use \w+ : :|using [\w. ]+$|# include\b"
    r'|require(_relative)? "|(const|let|var) [^=]+ = require \('
)
_CONTROL = r"(?!(?:if|else|for|foreach|while|switch|catch|try|do|return|with|match|using|await|new|throw)\b)"
_DEFINITIONS = [
    re.compile(r"func \( [^)]*?(\w+) \) (\w+) \("),
    re.compile(r"(?:\w+ |\( \w+ \) )*?(?:def|class|function|func|fn|fun|struct|enum|interface|trait|module) (\w+)"),
    re.compile(r"impl (.+) \{"),
    re.compile(r"(?:export )?(?:const|let|var) (\w+) (?:: [^=]+ )?= (?:async )?(?:function|.*=>|[{\[]$)"),
    re.compile(r'(?:describe|it|test|\w+ \. (?:get|post|put|patch|delete)) \( ("[^"]*") ,.*\{$'),
    re.compile(_CONTROL + r"(?:[\w<>\[\],*&:]+ )*(\w+) \( (?:[^()]* )?\) [^()=]*\{$"),
]
_HEADING = re.compile(r"#+ (.+)")
_SECTION = re.compile(r"\[ (.+) \]$")
_KEY = re.compile(r"(?:- )?([^:]+) :(?: [{\[])?$")


class Line(NamedTuple):
    tokens: tuple[str, ...]
    scope: Scope


class Source:
    """A file's lines and tokens, as far as `view` counts them. A position is an index into `tokens`."""

    def __init__(self, path: str, content: bytes, view: View) -> None:
        self.lines = list(_lines(PurePosixPath(path).suffix.lower(), content.decode("utf-8-sig", "replace"), view))
        self.tokens = [token for line in self.lines for token in line.tokens]
        self.line_at = [number for number, line in enumerate(self.lines) for _ in line.tokens]
        self.starts = [0]
        for line in self.lines:
            self.starts.append(self.starts[-1] + len(line.tokens))

    @cached_property
    def scopes(self) -> set[Scope]:
        return {line.scope for line in self.lines}

    def line(self, position: int) -> Line:
        """The line of a token; past the end, an empty one."""
        return self.lines[self.line_at[position]] if position < len(self.tokens) else Line((), ())


def is_word(token: str) -> bool:
    return token[0].isalnum() or token[0] == "_" or (token[0] == '"' and len(token) > 1)


def _lines(suffix: str, text: str, view: View) -> Iterator[Line]:
    enclosing: list[tuple[int, str]] = []
    open_import = 0
    for indent, tokens in _rows(suffix, text, view):
        # Cut short, so that a minified line cannot make a pattern slow.
        spaced = " ".join(token for token in tokens[:80] if not token.isspace())[:400]
        if view is View.CODE and suffix not in PROSE and (open_import > 0 or _IMPORT.match(spaced)):
            open_import = max(0, open_import + sum((t in ("(", "{")) - (t in (")", "}")) for t in tokens))
            continue
        name = _name_defined(suffix, spaced)
        if suffix in PROSE or suffix in _SECTIONED:
            enclosing = [(0, name)] if name else enclosing
        elif tokens[0] not in (")", "]", "}", "{", "end") and spaced:
            enclosing = [entry for entry in enclosing if entry[0] < indent] + ([(indent, name)] if name else [])
        if view is View.IMPORTS_AND_INDENTS and suffix in _INDENTED:
            tokens.insert(0, " " * (indent + 1))
        yield Line(tuple(tokens), tuple(name for _, name in enclosing))


def _rows(suffix: str, text: str, view: View) -> Iterator[tuple[int, list[str]]]:
    """Each line's indent and tokens, less what a formatter may add or change."""
    code = _WITH_HASH if suffix in _HASH_COMMENTS else _WITH_SLASH
    pattern = _VERBATIM if view is View.TEXT else _PLAIN if suffix in PROSE else code
    found = [match for match in pattern.finditer(text) if match.lastgroup != "note"]
    indent, end = 0, 0
    row: list[str] = []
    for index, match in enumerate(found):
        newline = text.rfind("\n", end, match.start())
        if newline >= 0 or not index:
            if row:
                yield indent, row
            indent, row = match.start() - newline - 1, []
        token, end = match[0], match.end()
        if view is View.TEXT:
            indent = len(token) if not row and token.isspace() else indent
        elif _is_optional(match, found[index + 1] if index + 1 < len(found) else None):
            continue
        elif len(token) > 1 and token[0] == "'":
            token = f'"{token[1:-1]}"'
        row.append(token)
    if row:
        yield indent, row


def _is_optional(token: re.Match[str], following: re.Match[str] | None) -> bool:
    """A comma before a closing bracket, or a semicolon that ends a line."""
    if token[0] == ";":
        return following is None or "\n" in token.string[token.end() : following.start()]
    return token[0] == "," and following is not None and following[0] in (")", "]", "}")


def _name_defined(suffix: str, spaced: str) -> str | None:
    if suffix in PROSE:
        patterns = [_HEADING]
    elif suffix in _SECTIONED:
        patterns = [_SECTION]
    elif suffix in _NESTED:
        patterns = [_KEY]
    else:
        patterns = _DEFINITIONS[1:2] if suffix in _PYTHON else _DEFINITIONS
    return next((".".join(match.groups()) for pattern in patterns if (match := pattern.match(spaced))), None)
