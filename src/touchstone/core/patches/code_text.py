"""Tells a change of code from one of comments, layout or names."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

_SUFFIXES = {
    "python": (".py", ".pyi"),
    "javascript": (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".vue", ".svelte"),
    "go": (".go",),
    "rust": (".rs",),
    "jvm": (".java", ".kt", ".scala"),
    "dotnet": (".cs",),
    "c": (".c", ".h", ".cc", ".cpp", ".hpp"),
    "swift": (".swift",),
    "ruby": (".rb",),
    "shell": (".sh", ".bash"),
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_HASH_COMMENTS = ("python", "ruby", "shell")
_TOKEN = re.compile(
    r"(?P<comment>(?<![:\\])//(?!go:).*|/\*(?s:.*?)(?:\*/|\Z))"
    r"|(?P<ended>\b(?:return|yield)(?=[ \t]*\r?\n))"
    r"|(?:(?<=[=(,:!&|?\[>;{])|(?<=return))\s{0,80}/(?![/*])(?:\\.|\[(?:\\.|[^\]\n\\]){0,200}\]|[^/\n\\\[]){1,500}/"
    r"""|"(?:\\.|[^"\\\n]){0,5000}"|'(?:\\.|[^'\\\n]){0,5000}'|`(?:\\.|[^`\\])*`|\w+|\S"""
)
_DOCUMENT = re.compile(
    r".*\.(?:md|mdx|markdown|rst|adoc)|(?:.*/)?(?:readme|licen[cs]e|copying|notice|authors|changes|changelog|news)(?:\.txt)?"
    r"|(?:docs?|changelog(?:\.d)?|changes|news(?:fragments)?|\.changeset)/.*\.(?:txt|png|svg|gif|jpe?g)",
    re.IGNORECASE,
)
_DEFINITION = re.compile(
    r"\b(?:def|class|function|func|fn|const|let|var|type|struct|enum|interface|for|as) +(?:mut +|\([^()\n]*\) +)?(\w+)"
    r"|^[ \t]*(?:self\.|this\.|(?:module\.)?exports\.)?(\w+)(?:: [^=\n]+)? :?= |^[ \t]*(?:async )?(\w+)\([^()\n]*\) \{",
    re.MULTILINE,
)
_PARAMETERS = re.compile(r"\b(?:def|function|func|fn) *\w*\(([^()]*)\)|\(([^()]*)\) *=>")
_PARAMETER = re.compile(r"(?:^|,)[\s*.]*(\w+)")
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class Edit(NamedTuple):
    """One file's text before and after. An absent file has empty text."""

    path: str
    old: str
    new: str

    def added(self) -> list[str]:
        return _lines_only_in(self.new, self.old)

    def removed(self) -> list[str]:
        return _lines_only_in(self.old, self.new)


def _lines_only_in(text: str, other: str) -> list[str]:
    return list(Counter(map(str.rstrip, text.splitlines())) - Counter(map(str.rstrip, other.splitlines())))


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(PurePosixPath(path).suffix.lower())


def comment_sign(path: str) -> str:
    return "#" if language_of(path) in _HASH_COMMENTS else "//"


def is_document(path: str) -> bool:
    return bool(_DOCUMENT.fullmatch(path))


def changes_behaviour(edit: Edit) -> bool:
    """False for a document, and for code in which only comments or layout differ. Any other file may."""
    if not language_of(edit.path):
        return not is_document(edit.path)
    return edit.old == edit.new or tokens(edit.path, edit.old) != tokens(edit.path, edit.new)


def renamed(edits: Sequence[Edit]) -> set[str] | None:
    """The old names, if the edits do nothing but give new ones to things that they define."""
    pairs: set[tuple[str, str]] = set()
    for edit in filter(changes_behaviour, edits):
        old, new = tokens(edit.path, edit.old), tokens(edit.path, edit.new)
        differing = {(a, b) for a, b in zip(old, new, strict=False) if a != b}
        if not language_of(edit.path) or len(old) != len(new) or not {b for _, b in differing}.isdisjoint(old):
            return None
        pairs |= differing
    before, after = defined_names("\n".join(e.old for e in edits)), defined_names("\n".join(e.new for e in edits))
    is_consistent = len({b for _, b in pairs}) == len(pairs) and all(a in before and b in after for a, b in pairs)
    # The language itself calls such a method.
    is_special = any(name.startswith("__") and name.endswith("__") for pair in pairs for name in pair)
    return {a for a, _ in pairs} if pairs and is_consistent and not is_special else None


def defined_names(text: str) -> set[str]:
    parameters = (name for found in _PARAMETERS.findall(text) for name in _PARAMETER.findall("".join(found)))
    return {*map("".join, _DEFINITION.findall(text)), *parameters}


@lru_cache(maxsize=8)
def tokens(path: str, text: str) -> Sequence[str]:
    """The code without its comments. A name is a token of its own, and a string is never a name."""
    if language_of(path) == "python" and (module := parsed_python(text)):
        return list(_python_tokens(module))
    if comment_sign(path) == "#":
        return [line for line in map(str.rstrip, text.splitlines()) if line and not line.lstrip().startswith("# ")]
    # In JavaScript, a line break after `return` ends the statement.
    return [found[0].strip() + ";" * bool(found["ended"]) for found in _TOKEN.finditer(text) if not found["comment"]]


def parsed_python(text: str) -> ast.Module | None:
    """None for code that this version of Python cannot read."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text)
    return None


def _python_tokens(module: ast.Module) -> Iterator[str]:
    for node in list(ast.walk(module)):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    for node in ast.walk(module):
        yield f"<{type(node).__name__}>"
        if isinstance(node, ast.Constant):
            yield f"={hex(node.value) if type(node.value) is int else ascii(node.value)}"
            continue
        for _, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            yield f"<{len(items)}>"
            yield from (str(item) for item in items if not isinstance(item, ast.AST))
