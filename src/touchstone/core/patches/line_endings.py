"""Gives an edited text the line endings that it had before."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple


class _Line(NamedTuple):
    text: bytes
    ending: bytes


def restore_endings(old: bytes, new: bytes) -> bytes:
    """Gives each kept line its old ending, and each other line its neighbour's. Binary files stay as they are."""
    if b"\0" in old or b"\0" in new or (b"\r" not in old and b"\r" not in new):
        return new
    # A lone CR ends a line only in a file that has no other ending.
    separator = rb"(\r?\n)" if b"\n" in old else rb"(\r\n?|\n)"
    before, after = _lines(old, separator), _lines(new, separator)
    used = _endings(before)
    if not used:
        return new
    # If no line's ending changed, a CR was typed on purpose, and a mixed file has no ending to prefer.
    on_purpose = len(used) > 1 or (used == {b"\n"} and b"\n" in _endings(after))
    if on_purpose and not _any_flipped(before, after):
        return new
    restored, ending, previous = [], next(line.ending for line in before if line.ending), -1
    matches = _matches([line.text for line in before], [line.text for line in after]) if len(used) > 1 else {}
    kept = set(matches.values())
    for number, line in enumerate(after):
        replaces = previous + 1 < len(before) and previous + 1 not in kept
        previous = matches.get(number, previous + replaces)
        ending = (previous >= 0 and before[previous].ending) or ending
        restored.append(line.text + (ending if line.ending else b""))
    return b"".join(restored)


def differ_only_in_endings(old: bytes, new: bytes) -> bool:
    return old != new and restore_endings(old, new) == old


def _lines(content: bytes, separator: bytes) -> list[_Line]:
    parts = re.split(separator, content)
    return [line for line in map(_Line, parts[::2], [*parts[1::2], b""]) if line.text or line.ending]


def _endings(lines: Sequence[_Line]) -> set[bytes]:
    return {line.ending for line in lines} - {b""}


def _any_flipped(before: Sequence[_Line], after: Sequence[_Line]) -> bool:
    old, new = (Counter(line for line in lines if line.ending) for lines in (before, after))
    return not {line.text for line in old - new}.isdisjoint(line.text for line in new - old)


def _matches(old: Sequence[bytes], new: Sequence[bytes]) -> dict[int, int]:
    """The old number of each new line that was kept. Matches grow from unique lines and from both ends."""
    in_old, in_new = Counter(old), Counter(new)
    place = {text: number for number, text in enumerate(old)}
    matches = {number: place[text] for number, text in enumerate(new) if in_old[text] == in_new[text] == 1}
    taken = set(matches.values())
    for step, numbers, edge in ((1, range(len(new)), -1), (-1, reversed(range(len(new))), len(old))):
        last: int | None = edge
        for number in numbers:
            beside = -1 if last is None else last + step
            if number not in matches and 0 <= beside < len(old) and beside not in taken and old[beside] == new[number]:
                matches[number] = beside
                taken.add(beside)
            last = matches.get(number)
    spare: defaultdict[bytes, deque[int]] = defaultdict(deque)
    for number, text in enumerate(old):
        if number not in taken:
            spare[text].append(number)
    return matches | {n: spare[text].popleft() for n, text in enumerate(new) if n not in matches and spare[text]}
