"""Finds the place of every key in valid TOML, which `tomllib` does not keep."""

import re
import tomllib
from collections import Counter
from typing import NamedTuple

Key = tuple[str | int, ...]

_TOKEN = re.compile(
    r'""".*?(?<!\\)"{3,5}'
    r"|'''.*?'{3,5}"
    r'|".*?(?<!\\)"'
    r"|'[^']*'"
    r"|#[^\n]*"
    r"|[\n\[\]{},=]"
    r"""|[^ \t\r\n"'#\[\]{},=]+""",
    re.DOTALL,
)


class Pair(NamedTuple):
    """The offsets of one `name = value` in the text. `names` are the parts of its dotted name."""

    names: tuple[str, ...]
    start: int
    name_end: int
    value_start: int
    end: int
    inline: bool


def index_lines(text: str) -> dict[Key, int]:
    """The line on which each table, key and array item first appears."""
    return _Scanner(text).scan().lines


def index_pairs(text: str) -> dict[Key, Pair]:
    return _Scanner(text).scan().pairs


class _Scanner:
    def __init__(self, text: str) -> None:
        # With escaped backslashes masked, a string is matched without memory for each of its characters.
        masked = text.replace("\\\\", "__") + "\n"
        self._text = text
        self._tokens = (token for token in _TOKEN.finditer(masked) if token[0][0] != "#")
        self._advance()
        self._offset = 0
        self._line = 1
        self.lines: dict[Key, int] = {}
        self.pairs: dict[Key, Pair] = {}
        self._entries: Counter[Key] = Counter()

    def scan(self) -> "_Scanner":
        table: Key = ()
        while self._next:
            if self._accept("["):
                table = self._header()
            elif not self._accept("\n"):
                self._pair(table)
        return self

    def _header(self) -> Key:
        is_array = self._accept("[")
        *parents, last = self._names_until("]")
        self._take()
        key: Key = ()
        for name in parents:
            key += (name,)
            if key in self._entries:
                key += (self._entries[key] - 1,)
        key += (last,)
        if is_array:
            self._take()
            self._entries[key] += 1
            key += (self._entries[key] - 1,)
        self._note(key)
        # A table is located at its own header, even if a subtable's came first.
        self.lines[key] = self._line
        return key

    def _pair(self, table: Key, *, inline: bool = False) -> None:
        start = self._start
        names = self._names_until("=")
        name_end = self._offset
        self._take()
        value_start = self._start
        self._value((*table, *names))
        self.pairs[(*table, *names)] = Pair(tuple(names), start, name_end, value_start, self._offset, inline)

    def _value(self, key: Key) -> None:
        self._note(key)
        if self._accept("{"):
            while self._continues_before("}"):
                self._pair(key, inline=True)
        elif self._accept("["):
            index = 0
            while self._continues_before("]"):
                self._value((*key, index))
                index += 1
        else:
            while self._next not in (",", "]", "}", "\n"):
                self._take()

    def _names_until(self, end: str) -> list[str]:
        start = self._start
        while self._next != end:
            self._take()
        written = self._text[start : self._offset]
        if "'" not in written and '"' not in written:
            return [name.strip() for name in written.split(".")]
        names, node = [], tomllib.loads(f"{written} = {{}}")
        while node:
            ((name, node),) = node.items()
            names.append(name)
        return names

    def _continues_before(self, end: str) -> bool:
        while self._next in (",", "\n"):
            self._take()
        return not self._accept(end)

    def _note(self, key: Key) -> None:
        for length in range(1, len(key) + 1):
            self.lines.setdefault(key[:length], self._line)

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _take(self) -> str:
        taken = self._next
        if not taken:
            raise IndexError("the text is not TOML")
        self._line += taken.count("\n")
        self._offset = self._start + len(taken)
        self._advance()
        return taken

    def _advance(self) -> None:
        """At the end of the text, `_next` is empty."""
        token = next(self._tokens, None)
        self._next, self._start = (token[0], token.start()) if token else ("", 0)
