"""Separates the tests in a Rust file from the code beside them.

A test item has `#[test]` or a `cfg` that needs `test`. Doctests count as code, and so does a `cfg` within a function.
"""

from collections.abc import Iterator

from touchstone.core.patches.rust_items import Item, parse, tokens

_Edit = tuple[int, int, str]


def has_inline_tests(path: str, text: str) -> bool:
    return path.endswith(".rs") and "test" in text and any(_tests_in(parse(text)))


def with_tests_of(source: str, tests: str) -> str:
    """The code of `source` with the test items of `tests`, less those of a module or `impl` that `source` lacks."""
    ours, theirs = parse(source), parse(tests)
    if theirs.is_test or _code(source, ours) == _code(tests, theirs):
        return tests
    return _edited(source, [*_removals(source, ours), *_insertions(ours, theirs, tests)])


def _code(text: str, file: Item) -> list[str]:
    return [token.text for token in tokens(_edited(text, _removals(text, file)))]


def _tests_in(item: Item) -> Iterator[Item]:
    if item.is_test:
        yield item
    else:
        for child in item.children or ():
            yield from _tests_in(child)


def _removals(text: str, file: Item) -> list[_Edit]:
    return [(item.start, item.end, "\n" * text.count("\n", item.start, item.end)) for item in _tests_in(file)]


def _insertions(ours: Item, theirs: Item, text: str) -> Iterator[_Edit]:
    """Each test item goes before the item that followed it, as a macro must come before its uses."""
    unmatched: dict[tuple[str, ...], list[Item]] = {}
    for item in reversed(ours.children or ()):
        if not item.is_test:
            unmatched.setdefault(item.head, []).append(item)
    waiting: list[str] = []
    for item in theirs.children or ():
        if item.is_test:
            waiting.append(f"\n{text[item.start : item.end]}\n")
        elif unmatched.get(item.head):
            same = unmatched[item.head].pop()
            yield same.start, same.start, "".join(waiting)
            waiting = []
            if same.children is not None:
                yield from _insertions(same, item, text)
    yield ours.body_end, ours.body_end, "".join(waiting)


def _edited(text: str, edits: list[_Edit]) -> str:
    parts, position = [], 0
    for start, end, new in sorted(edits):
        parts += [text[position:start], new]
        position = end
    return "".join([*parts, text[position:]])
