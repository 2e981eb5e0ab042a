"""Puts another version of a file into it, where it does not run, so that a search of the text finds both versions."""

import ast
import textwrap

from touchstone.core.patches.code_text import comment_sign, language_of, parsed_python


def with_decoy(path: str, content: bytes, other: str, *, comes_first: bool) -> bytes:
    """The old version should come first in both trees, so that even a search for the first match cannot tell them."""
    if not other or path.endswith((".vue", ".svelte")):
        return content
    decoy, lines = _disabled(path, other.lstrip("\ufeff")).encode(), content.splitlines(keepends=True)
    place = _first_free_line(path, content) if comes_first else None
    return content + b"\n" + decoy if place is None else b"".join([*lines[:place], decoy, *lines[place:]])


def _disabled(path: str, text: str) -> str:
    if language_of(path) == "python" and (module := parsed_python(text)):
        # The string is for a search of the text, and the code for a search of its syntax tree.
        module.body = [node for node in module.body if not _is_future(node)]
        quoted, code = text.replace("'''", "'' '"), textwrap.indent(ast.unparse(module), "    ")
        return f"\nif 0:\n    r'''\n{quoted}\n '''\n{code}\n"
    if comment_sign(path) == "#":
        # The closing bar keeps a final backslash from joining two lines.
        return "".join(f"\n# | {line} |" for line in text.splitlines()) + "\n"
    return f"\n/*\n{text.replace('*/', '* /').replace('/*', '/ *')}\n*/\n"


def _first_free_line(path: str, content: bytes) -> int | None:
    """How many lines must stay at the top. None if the decoy can only go at the end."""
    if content.startswith(b"\xef\xbb\xbf"):
        return None
    if language_of(path) == "javascript":
        return int(content.startswith(b"#!"))
    module = parsed_python(content.decode(errors="replace")) if language_of(path) == "python" else None
    body = module.body[ast.get_docstring(module) is not None :] if module else []
    if first := next((node for node in body if not _is_future(node)), None):
        line = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
        return None if first.col_offset else line - 1
    return None


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"
