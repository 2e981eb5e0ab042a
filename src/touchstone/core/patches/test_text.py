"""Finds the tests and the assertions in a file's text. It parses no language."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from touchstone.core.patches.code_text import Edit

HEADING = re.compile(
    r"^[ \t]*(?:(?:async )?def test|func (?:Test|Fuzz|Example)|(?:await )?(?:t\.)?[xf]?(?:it|test)(?:\.\w+)*[(`]"
    r"|#\[(?:\w+::)?(?:rs)?test\b|\[(?:Fact|Theory|Test|TestCase|TestMethod)\b|@Test\b)",
    re.MULTILINE,
)
_TITLE = re.compile(r"""\b(?:def|func|fn|fun|void|Task) +(\w+)|\(\s*(["'`])(.+?)\2""")
_ASSERTION = re.compile(r"\b[aA]ssert(?:\w*!?[.(]| )|\bexpect\(|\braises\(|\bt\.(?:Error|Fatal)f?\(|\brequire\.[A-Z]")
_PIECE = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\n(?![ \t]*\.)|[()\[\]{}]""")
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#(?!\[)|//(?!go:)).*", re.MULTILINE)
_COMMENT_BLOCK = re.compile(r"^[ \t]*/\*.*?(?:\*/|\Z)", re.MULTILINE | re.DOTALL)
_TITLE_REACH = 300
_ASSERTION_REACH = 2_000


class WrittenTest(NamedTuple):
    """`text` is from its decorators up to the next test's."""

    title: str
    text: str


@lru_cache(maxsize=8)
def without_comments(text: str) -> str:
    return _COMMENT_LINE.sub("", _COMMENT_BLOCK.sub("", text.replace("\r\n", "\n")))


def tests_in(text: str) -> list[WrittenTest]:
    code = without_comments(text)
    headings = [found.start() for found in HEADING.finditer(code)]
    blanks = (code.rfind("\n\n", earlier, at) for earlier, at in zip([0, *headings], headings, strict=False))
    starts = [at if blank < 0 else blank for at, blank in zip(headings, blanks, strict=True)]
    titles = (_TITLE.search(code, at, at + _TITLE_REACH) for at in headings)
    return [
        WrittenTest((title[1] or title[3]) if title else "", code[start:end])
        for title, start, end in zip(titles, starts, [*starts[1:], len(code)], strict=False)
    ]


def by_title(text: str) -> dict[str, str]:
    """Each title's text. Tests that share a title are taken together."""
    found: dict[str, list[str]] = {}
    for test in tests_in(text):
        found.setdefault(test.title, []).append(test.text)
    return {title: "".join(texts) for title, texts in found.items()}


def edited_titles(edit: Edit) -> set[str]:
    def gist(text: str) -> str:
        return re.sub(r"[\s;)}]", "", text)

    old = {(test.title, gist(test.text)) for test in tests_in(edit.old)}
    return {test.title for test in tests_in(edit.new) if test.title and (test.title, gist(test.text)) not in old}


def has_title(name: str, titles: Iterable[str]) -> bool:
    """Whether a runner's name for a test holds one of the titles."""
    return any(re.search(rf"(?<!\w){re.escape(title)}(?!\w)", name) for title in titles)


def assertions_in(code: str) -> Iterator[str]:
    """Each assertion whole, however its lines are wrapped."""
    for found in _ASSERTION.finditer(code):
        depth, end = 0, min(len(code), found.start() + _ASSERTION_REACH)
        for piece in _PIECE.finditer(code, found.start(), end):
            depth += (piece[0] in "([{") - (piece[0] in ")]}")
            if depth < 0 or (depth == 0 and piece[0] == "\n"):
                end = piece.start()
                break
        yield code[found.start() : end]
