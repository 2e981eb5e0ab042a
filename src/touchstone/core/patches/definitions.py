"""Finds what a file defines at its top level, and what an edit adds there."""

import ast
import re
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from touchstone.core.patches.code_text import Edit, language_of, parsed_python

# Outside Python, a statement starts at the margin, together with the attributes above it.
_STATEMENT = re.compile(r"^(?:(?:#\[|@).*\n)*[A-Za-z_$].*(?:\n(?![A-Za-z_$@#]).*)*", re.MULTILINE)
_NAMED = re.compile(
    r"^(?:(?:export|default|declare|abstract|async|unsafe|pub(?:\([^()]*\))?|const(?= fn)) )*"
    r"(?:function\*?|class|const|let|var|enum|interface|type|func|fn|struct|static|trait) +(?:\([^()]*\) +)?(\w+)"
    r"|^(?:module\.)?exports\.(\w+) *=",
    re.MULTILINE,
)
_IMPORT = re.compile(r"import\b([^'\"]*)\bfrom\b|(?:const|let|var)\b([^=]*)= *require\(")
_EXPORTS = re.compile(r"(export|module\.exports *=) *\{([^{}]*)(?:\}( *from *\S+))?")
_ENTRY = re.compile(r"(?:^|,)\s*((?:\w+ as )?(\w+))")


class Definition(NamedTuple):
    """`is_offered` says whether it is the file's own, and other files can reach it."""

    names: frozenset[str]
    text: str
    is_offered: bool


def added_by(edit: Edit) -> list[Definition]:
    """The definitions whose names are all new, in the file's order."""
    before = list(_definitions(edit.path, edit.old))
    known = {name for each in before for name in each.names}
    offered = {name for each in before if each.is_offered for name in each.names}
    return [
        each
        for each in _definitions(edit.path, edit.new)
        if each.names and each.names.isdisjoint(offered if _is_export(each) else known)
    ]


def _is_export(definition: Definition) -> bool:
    """Whether it only offers what another statement defines."""
    return not definition.text or definition.text.startswith("export {")


def _definitions(path: str, text: str) -> Iterator[Definition]:
    if language_of(path) == "python":
        module, lines = parsed_python(text), text.split("\n")
        return (each for node in (module.body if module else ()) for each in _in_python(node, lines))
    return (each for found in _STATEMENT.finditer(text) for each in _in_statement(path, found[0]))


def _in_python(node: ast.stmt, lines: list[str]) -> Iterator[Definition]:
    if isinstance(node, ast.Import | ast.ImportFrom) and getattr(node, "module", "") != "__future__":
        for alias in node.names:
            (alone := copy(node)).names = [alias]
            yield Definition(frozenset({alias.asname or alias.name}), ast.unparse(alone), is_offered=False)
    names, first = set(), node.lineno
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        names, first = {node.name}, min(each.lineno for each in (node, *node.decorator_list))
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        found = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        names = {each.id for each in found if isinstance(each.ctx, ast.Store)}
    if names:
        yield Definition(frozenset(names), "\n".join(lines[first - 1 : node.end_lineno]), is_offered=True)


def _in_statement(path: str, text: str) -> Iterator[Definition]:
    if imported := _IMPORT.match(text):
        names = set(re.findall(r"\w+", imported[1] or imported[2] or "")) - {"as", "type"}
        yield Definition(frozenset(names), text, is_offered=False)
    elif exports := _EXPORTS.match(text):
        for entry, name in _ENTRY.findall(exports[2]):
            alone = f"export {{ {entry} }}{exports[3] or ''}" if exports[1] == "export" else ""
            yield Definition(frozenset({name}), alone, is_offered=True)
    elif named := _NAMED.search(text):
        is_offered = language_of(path) != "javascript" or "export" in named[0]
        yield Definition(frozenset({named[1] or named[2]}), text, is_offered)
