"""Reduces a patch to token edits, leaving out the imports, tests and prose that only accompany the main change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import IntEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.repeats.tokens import PROSE, Scope, Source, View

Block = tuple[int, int, int, int]
_MAX_COMPARISONS = 4_000_000


class Kind(IntEnum):
    CHANGE = 0
    NEW_LINES = 1
    NEW_FILE = 2
    WHOLE_FILE = 3


class Version(NamedTuple):
    """One side of a changed file. `entry` is its mode and object; `text` is None unless it can be read as text."""

    path: str
    entry: str
    text: bytes | None


class FilePair(NamedTuple):
    old: Version
    new: Version
    created: bool


@dataclass(frozen=True)
class Edit:
    """Tokens `start` to `end` of `old` become `new_start` to `new_end` of `new`."""

    file: FilePair
    kind: Kind
    view: View
    old: Source
    new: Source
    start: int = 0
    end: int = 0
    new_start: int = 0
    new_end: int = 0

    @property
    def added(self) -> list[str]:
        return self.new.tokens[self.new_start : self.new_end]

    @property
    def scope(self) -> Scope:
        if self.kind is not Kind.NEW_LINES:
            return self.old.line(self.start - (0 < self.start == self.end and not self._opens_line)).scope
        scope = self.new.line(self.new_start).scope
        while scope and scope not in self.old.scopes:
            scope = scope[:-1]
        return scope

    @property
    def lines(self) -> tuple[int, int]:
        """The range of old lines that it changes, which is empty for new lines."""
        old = self.old
        if self.start < self.end:
            return old.line_at[self.start], old.line_at[self.end - 1] + 1
        if self.kind is Kind.CHANGE and old.tokens:
            line = old.line_at[max(0, min(self.start - (not self._opens_line), len(old.tokens) - 1))]
            return line, line + 1
        line = old.line_at[self.start] if self.start < len(old.tokens) else len(old.lines)
        return line, line

    @property
    def _opens_line(self) -> bool:
        return _between_lines(self.new, self.new_start)


def main_edits(files: Sequence[FilePair]) -> list[Edit]:
    """The edits of the first group that has any: code, its imports, tests, prose, then comments and layout."""
    prose = [file for file in files if _is_prose(file.new.path)]
    tests = [file for file in files if is_test_path(file.new.path) and not _is_prose(file.new.path)]
    code = [file for file in files if not is_test_path(file.new.path) and not _is_prose(file.new.path)]
    groups = [(group, view) for group in (code, tests, prose) for view in (View.CODE, View.IMPORTS_AND_INDENTS)]
    for group, view in [*groups, (files, View.TEXT)]:
        if edits := [edit for file in group for edit in edits_in(file, view)]:
            return edits
    return [_whole(file) for file in files]


def edits_in(file: FilePair, view: View) -> list[Edit]:
    if file.old.text is None or file.new.text is None or file.old.text == file.new.text:
        return [_whole(file)]
    old, new = Source(file.old.path, file.old.text, view), Source(file.old.path, file.new.text, view)
    if file.created:
        return [Edit(file, Kind.NEW_FILE, view, old, new, new_end=len(new.tokens))] if new.tokens else []
    if old.tokens == new.tokens:
        return []
    return [Edit(file, _kind(old, new, block), view, old, new, *block) for block in _token_blocks(old, new)]


def changed_lines(old: Source, new: Source) -> list[Block]:
    return differences([line.tokens for line in old.lines], [line.tokens for line in new.lines])


def _is_prose(path: str) -> bool:
    name = PurePosixPath(path.lower())
    return name.suffix in PROSE and not name.name.startswith(("requirements", "constraints", "cmakelists"))


def _whole(file: FilePair) -> Edit:
    nothing = Source("", b"", View.CODE)
    return Edit(file, Kind.WHOLE_FILE, View.CODE, nothing, nothing)


def _token_blocks(old: Source, new: Source) -> Iterator[Block]:
    for first, last, new_first, new_last in changed_lines(old, new):
        at, new_at = old.starts[first], new.starts[new_first]
        blocks: list[Block] = []
        for a, b, c, d in differences(old.tokens[at : old.starts[last]], new.tokens[new_at : new.starts[new_last]]):
            if blocks and at + a - blocks[-1][1] <= 1:
                blocks[-1] = (blocks[-1][0], at + b, blocks[-1][2], new_at + d)
            else:
                blocks.append((at + a, at + b, new_at + c, new_at + d))
        yield from blocks


def _kind(old: Source, new: Source, block: Block) -> Kind:
    start, end, new_start, new_end = block
    whole_lines = _between_lines(old, start) and _between_lines(new, new_start) and _between_lines(new, new_end)
    return Kind.NEW_LINES if start == end and whole_lines else Kind.CHANGE


def _between_lines(source: Source, position: int) -> bool:
    return position in (0, len(source.tokens)) or source.line_at[position - 1] != source.line_at[position]


def differences(old: Sequence[object], new: Sequence[object]) -> list[Block]:
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    # The comparison is quadratic in repeated items, so a large one leaves them out.
    matcher = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > _MAX_COMPARISONS)
    return [(head + a, head + b, head + c, head + d) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]


def _shared(old: Sequence[object], new: Sequence[object]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
