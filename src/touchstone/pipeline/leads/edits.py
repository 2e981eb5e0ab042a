"""A change's text files, line by line, in the numbering that tools use."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from touchstone.core.patches.risk import ABSENT
from touchstone.core.repeats.edits import Block, differences
from touchstone.system.changes import Changes


@dataclass(frozen=True)
class FileEdit:
    old_path: str
    new_path: str
    old: list[str]
    new: list[str]
    is_deleted: bool = False

    @cached_property
    def blocks(self) -> list[Block]:
        """Each run of changed lines, as the start and the end in the old text and in the new, from zero."""
        return differences(self.old, self.new)

    @property
    def added(self) -> list[str]:
        return [line for _, _, start, end in self.blocks for line in self.new[start:end]]

    def block_at(self, line: int, *, is_new: bool) -> Block | None:
        side = 2 if is_new else 0
        place = bisect_right(self.blocks, line - 1, key=lambda block: block[side]) - 1
        return self.blocks[place] if place >= 0 and line <= self.blocks[place][side + 1] else None

    def touches(self, first: int, last: int, *, is_new: bool) -> bool:
        """Whether any of these lines is changed, or lines are added or removed among them or beside them."""
        spans = (block[2:] if is_new else block[:2] for block in self.blocks)
        return any(start < last and first <= end if start < end else first - 1 <= start <= last for start, end in spans)


def edits_of(changes: Changes) -> list[FileEdit]:
    renames, edits = changes.renames(), []
    gone = {change.path for change in changes.files if change.new_mode == ABSENT}
    for path in (
        change.path for change in changes.files if change.path not in renames.values() or change.path in renames
    ):
        new = renames.get(path, path)
        texts = lines_of(changes.old_text(path)), lines_of(changes.new_text(new))
        edits.append(FileEdit(path, new, *texts, is_deleted=new in gone))
    return edits


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, it does not end a line at a form feed."""
    return re.split(r"\r\n?|\n", text)


def squeezed(line: str) -> str:
    return "".join(line.split())
