"""A statement about a repository, with the file and line that it comes from."""

from dataclasses import dataclass

from touchstone.core.sanitize import shorten
from touchstone.ports.repository_map import Symbol
from touchstone.system.secrets import safe_to_show

_CHARACTERS = 160


@dataclass(frozen=True)
class Citation:
    """`symbol` is the definition at or around the line."""

    path: str
    line: int
    text: str
    symbol: str | None = None
    kind: str | None = None

    def __str__(self) -> str:
        parts = (f"{shown_path(self.path)}:{self.line}", self.symbol, self.text)
        return "  ".join(filter(None, parts))


def cite(path: str, line: int, text: str, symbol: Symbol | None = None, *, most: int = _CHARACTERS) -> Citation:
    return Citation(path, line, one_line(text, most), symbol and one_line(symbol.full_name), symbol and symbol.kind)


def cite_definition(path: str, symbol: Symbol, lines: list[str]) -> Citation:
    """Quotes the line that has the name, which may follow annotations. A key's value is never quoted."""
    rows = enumerate(lines[symbol.line - 1 : min(symbol.end_line, symbol.line + 20)], symbol.line)
    line, text = next(((line, text) for line, text in rows if symbol.name in text), (symbol.line, ""))
    return cite(path, line, "" if symbol.kind in ("key", "heading") else text, symbol)


def one_line(text: str, most: int = _CHARACTERS) -> str:
    return shorten(safe_to_show(" ".join(text[:4000].split())).strip(), most)


def shown_path(path: str) -> str:
    """The path, escaped if it holds a line break, a control character or a byte that is not text."""
    return path if path.isprintable() else ascii(path)
