"""Separates a Python file's doctests, or all its docstrings, from its code."""

import ast
from collections.abc import Iterator

from touchstone.core.patches.code_text import DOCUMENTED, parsed_python


def with_doctests_of(source: str, tests: str) -> str:
    return with_docstrings_of(source, tests, holding=">>>")


def with_docstrings_of(source: str, other: str, holding: str = "") -> str:
    """The code of `source`, with the docstrings that `other` has for the same definitions."""
    ours, theirs = parsed_python(source), parsed_python(other)
    if not (ours and theirs):
        return source
    wanted = {name: str(found.value) for name, found in _docstrings(theirs, "")}
    lines = source.encode().splitlines(keepends=True)
    for name, found in sorted(_docstrings(ours, ""), key=lambda pair: -pair[1].lineno):
        text = wanted.get(name, "")
        if text != found.value and holding in f"{text}{found.value!s}":
            first, last = found.lineno - 1, (found.end_lineno or found.lineno) - 1
            written = lines[first][: found.col_offset] + ascii(text).encode() + lines[last][found.end_col_offset :]
            lines[first : last + 1] = [written]
    return b"".join(lines).decode()


def _docstrings(node: ast.AST, name: str) -> Iterator[tuple[str, ast.Constant]]:
    if isinstance(node, DOCUMENTED):
        name = f"{name}.{getattr(node, 'name', '')}"
        match node.body:
            case [ast.Expr(value=ast.Constant(value=str()) as found), *_]:
                yield name, found
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield from _docstrings(child, name)
