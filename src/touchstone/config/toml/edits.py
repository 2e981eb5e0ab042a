"""Changes that apply alike to a file's data and to its text, where every other character stays as it was."""

import copy
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any

from touchstone.config.toml.document import Data, decode, encode
from touchstone.config.toml.lines import index_lines, index_pairs
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    import tomlkit
else:
    tomlkit = LazyModule("tomlkit")

Names = tuple[str, ...]
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_NEEDS_NO_ESCAPE = re.compile(r"[ !#-\[\]-~]*")


@dataclass(frozen=True)
class Set:
    """Sets a key. A new one goes after its sibling `after`, or else last in its table, or first at the top level."""

    key: Names
    value: str | int | bool | list[str]
    after: str | None = None
    note: str = ""

    def change(self, data: Data) -> None:
        _table_of(data, self.key)[self.key[-1]] = self.value

    def rewrite(self, text: str) -> str:
        pairs, value = index_pairs(text), toml_value(self.value)
        if pair := pairs.get(self.key):
            return text[: pair.value_start] + value + text[pair.end :]
        newline = "\r\n" if "\r\n" in text else "\n"
        table = self.key[:-1]
        if self.after is None and not table:
            return f"{toml_key(self.key)} = {value}{newline}{text}"
        siblings = [pair for key, pair in pairs.items() if key[:-1] == table]
        if self.after is None and not siblings:
            return _with_first_key(text, table, f"{toml_key(self.key[-1:])} = {value}", newline)
        sibling = pairs[(*table, self.after)] if self.after else siblings[-1]
        added = f"{toml_key((*sibling.names[:-1], self.key[-1]))} = {value}"
        if sibling.inline:
            return f"{text[: sibling.end]}, {added}{text[sibling.end :]}"
        indent = text[text.rfind("\n", 0, sibling.start) + 1 : sibling.start]
        end = sibling.end + len(text[sibling.end :].partition("\n")[0].removesuffix("\r"))
        return f"{text[:end]}{newline}{indent}{added}{text[end:]}"


@dataclass(frozen=True)
class Move:
    """Gives a top-level value another key, on the same line."""

    name: str
    key: Names
    note: str = ""

    def change(self, data: Data) -> None:
        _table_of(data, self.key)[self.key[-1]] = data.pop(self.name)

    def rewrite(self, text: str) -> str:
        pair = index_pairs(text)[(self.name,)]
        return text[: pair.start] + toml_key(self.key) + text[pair.name_end :]


@dataclass(frozen=True)
class Retire:
    """Turns a value or a table into a comment. An inline table has no room for one, so there it is removed."""

    key: Names
    note: str = ""

    def change(self, data: Data) -> None:
        del _table_of(data, self.key)[self.key[-1]]

    def rewrite(self, text: str) -> str:
        pairs = index_pairs(text)
        if (pair := pairs.get(self.key)) and pair.inline:
            before, after = text[: pair.start], text[pair.end :]
            if comma := re.match(r"\s*,\s*", after):
                return before + after[comma.end() :]
            return before.rstrip().removesuffix(",") + after
        starts = index_lines(text)
        retired = {line for key, line in starts.items() if key[: len(self.key)] == self.key}
        for key, pair in pairs.items():
            if key[: len(self.key)] == self.key:
                retired.update(range(text.count("\n", 0, pair.start) + 1, text.count("\n", 0, pair.end) + 2))
        return "\n".join(f"# {line}" if number in retired else line for number, line in enumerate(text.split("\n"), 1))


Edit = Set | Move | Retire


def edited_data(data: Data, edits: Iterable[Edit]) -> Data:
    changed = copy.deepcopy(data)
    for edit in edits:
        edit.change(changed)
    return changed


def edited_text(text: str, edits: Iterable[Edit]) -> str:
    return reduce(lambda current, edit: edit.rewrite(current), edits, text)


def with_link(content: bytes, key: str, layer: str) -> bytes:
    """Adds `key = "layer"` under a configuration's `version` line. Every other byte stays as it was."""
    text = Set((key,), layer, after="version").rewrite(decode(content, layer))
    return encode(text, like=content)


@lru_cache(maxsize=4096)
def toml_key(names: Names) -> str:
    """A dotted key, quoted where TOML needs it. tomlkit is slow to import, so it gets only the unusual ones."""
    return ".".join(name if _BARE_KEY.fullmatch(name) else tomlkit.key(name).as_string() for name in names)


def toml_value(value: Any) -> str:
    """A single value or an array of them, as TOML. Integers, booleans and plain text are the same in JSON."""
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    same_in_json = _NEEDS_NO_ESCAPE.fullmatch(value) if isinstance(value, str) else isinstance(value, int)
    return json.dumps(value) if same_in_json else tomlkit.item(value).as_string()


def _with_first_key(text: str, table: Names, pair: str, newline: str) -> str:
    if braces := index_pairs(text).get(table):
        return f"{text[: braces.value_start]}{{ {pair} }}{text[braces.end :]}"
    text += "" if text.endswith("\n") else newline
    starts = index_lines(text)
    # Only a subtable's header may have named it so far.
    if table not in starts or any(key[:-1] == table and line == starts[table] for key, line in starts.items()):
        return f"{text}{newline}[{toml_key(table)}]{newline}{pair}{newline}"
    *before, after = text.split("\n", starts[table])
    return "\n".join([*before, f"{pair}{newline}{after}"])


def _table_of(data: Data, key: Names) -> Data:
    for name in key[:-1]:
        data = data.setdefault(name, {})
    return data
