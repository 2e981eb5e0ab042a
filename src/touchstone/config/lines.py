"""Finds the line of every key in valid TOML, which `tomllib` does not keep."""

import re
import tomllib
from collections import Counter, deque

Key = tuple[str | int, ...]

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:\\.|[^"\\])*"'
    r"|'[^']*'"
    r"|#[^\n]*"
    r"|[\n\[\]{},=]"
    r"""|[^ \t\r\n"'#\[\]{},=]+""",
    re.DOTALL,
)


def index_lines(text: str) -> dict[Key, int]:
    """The line on which each table, key and array item first appears."""
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens = deque(token for token in _TOKEN.findall(text + "\n") if token[0] != "#")
        self._line = 1
        self._lines: dict[Key, int] = {}
        self._entries: Counter[Key] = Counter()

    def scan(self) -> dict[Key, int]:
        table: Key = ()
        while self._tokens:
            if self._accept("["):
                table = self._header()
            elif not self._accept("\n"):
                self._pair(table)
        return self._lines

    def _header(self) -> Key:
        is_array = self._accept("[")
        *parents, last = self._names_until("]")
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
        # A table's own header says more than a subtable's that came first.
        self._lines[key] = self._line
        return key

    def _pair(self, table: Key) -> None:
        self._value((*table, *self._names_until("=")))

    def _value(self, key: Key) -> None:
        self._note(key)
        if self._accept("{"):
            while self._continues_before("}"):
                self._pair(key)
        elif self._accept("["):
            index = 0
            while self._continues_before("]"):
                self._value((*key, index))
                index += 1
        else:
            while self._tokens[0] not in (",", "]", "}", "\n"):
                self._take()

    def _names_until(self, end: str) -> list[str]:
        written = "".join(iter(self._take, end))
        names, node = [], tomllib.loads(f"{written} = {{}}")
        while node:
            ((name, node),) = node.items()
            names.append(name)
        return names

    def _continues_before(self, end: str) -> bool:
        while self._tokens[0] in (",", "\n"):
            self._take()
        return not self._accept(end)

    def _note(self, key: Key) -> None:
        for length in range(1, len(key) + 1):
            self._lines.setdefault(key[:length], self._line)

    def _accept(self, token: str) -> bool:
        return self._tokens[0] == token and bool(self._take())

    def _take(self) -> str:
        token: str = self._tokens.popleft()
        self._line += token.count("\n")
        return token
