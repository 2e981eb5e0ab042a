"""Splits Rust source into its items, and says which of them exist only in tests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]*|/\*|[bc]?r(\#*)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*+"?|'(?:\\.[^'\n]{0,9}|[^'\\])'|\w+|[^\s\ufeff]""",
    re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_TEST_ATTRIBUTE = re.compile(r"(?:\w+::)*(?:test|bench|rstest|test_case|quickcheck|proptest|\w+_test)(?:\(|$)")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_QUALIFIERS = ("pub", "unsafe", "default", "async", "extern")
_MOST_DEPTH = 50


class Token(NamedTuple):
    text: str
    start: int
    end: int


@dataclass
class Item:
    """`start` and `end` include its attributes and doc comments. The file itself is an item too."""

    start: int
    end: int
    head: tuple[str, ...] = ()
    """Its tokens from the keyword up to the body, such as `("mod", "tests")`."""
    attributes: list[list[str]] = field(default_factory=list)
    children: "list[Item] | None" = None
    """The items of an inline module, an `impl` or a trait."""
    body_end: int = 0

    @property
    def is_test(self) -> bool:
        return any(
            _needs_test(each[2:-1]) if each[:1] == ["cfg"] else _TEST_ATTRIBUTE.match("".join(each))
            for each in self.attributes
        )


def tokens(text: str) -> Iterator[Token]:
    """A comment is one token."""
    position = 0
    while found := _TOKEN.search(text, position):
        position = _comment_end(text, found.start()) if found[0] == "/*" else found.end()
        yield Token(text[found.start() : position], found.start(), position)


def parse(text: str) -> Item:
    file = Item(0, len(text), body_end=len(text))
    parser = _Parser(text)
    file.children = parser.items(file, 0, len(parser.words), 0)
    return file


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)


def _needs_test(condition: list[str]) -> bool:
    """Whether a `cfg` condition can hold only in tests."""
    groups: list[tuple[str, list[bool]]] = [("all", [])]
    for previous, word in zip(["", *condition], condition, strict=False):
        if word == "(":
            groups[-1][1][-1:] = []
            groups.append((previous, []))
        elif word == ")" and len(groups) > 1:
            operator, parts = groups.pop()
            groups[-1][1].append(any(parts) if operator == "all" else operator == "any" and all(parts or [False]))
        elif word.isidentifier():
            groups[-1][1].append(word == "test")
    return any(groups[0][1])


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[Token] = []
        self._doc_starts: dict[int, int] = {}
        for token in tokens(text):
            if token.text.startswith(("///", "/**")):
                self._doc_starts.setdefault(len(self._tokens), token.start)
            elif not token.text.startswith(("//", "/*")):
                self._tokens.append(token)
        self.words = [token.text for token in self._tokens]
        self._closers: dict[int, int] = {}
        opened = []
        for index, word in enumerate(self.words):
            if word in _OPENING:
                opened.append(index)
            elif word in _CLOSING and opened:
                self._closers[opened.pop()] = index

    def _after(self, index: int) -> int:
        """The index past a token, or past the group that it opens."""
        return self._closers.get(index, index) + 1

    def items(self, parent: Item, index: int, stop: int, depth: int) -> list[Item]:
        found = []
        while index < stop:
            if self.words[index : index + 3] == ["#", "!", "["]:
                start, index = index + 3, self._after(index + 2)
                parent.attributes.append(self.words[start : index - 1])
            else:
                item, index = self._item(index, stop, depth)
                found.append(item)
        return found

    def _item(self, index: int, stop: int, depth: int) -> tuple[Item, int]:
        words = self.words
        item = Item(self._doc_starts.get(index, self._tokens[index].start), 0)
        while words[index : index + 2] == ["#", "["]:
            start, index = index + 2, self._after(index + 1)
            item.attributes.append(words[start : index - 1])
        while index < stop and (words[index] in _QUALIFIERS or words[index][0] in '("'):
            index = self._after(index)
        first, lead = index, words[index : index + 3]
        has_value = lead[:1] in (["const"], ["static"], ["use"], ["type"]) and not {"fn", "extern"} & {*lead}
        while index < stop and words[index] != ";" and (has_value or words[index] != "{"):
            index = self._after(index)
        item.head = tuple(words[first:index])
        end = min(self._after(index), stop)
        if index in self._closers and lead[0] in ("mod", "impl", "trait") and depth < _MOST_DEPTH:
            item.children = self.items(item, index + 1, end - 1, depth + 1)
            item.body_end = self._tokens[end - 1].start
        item.end = self._tokens[end - 1].end
        return item, end
