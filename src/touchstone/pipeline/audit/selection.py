"""Chooses the files of one audit, and says what an audit changes about each."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from touchstone.state.coverage import Audited

LIST_BYTES = 200_000
LIST_FILES = 40
# What a file costs besides its bytes, since the number of files is limited too.
PLACE_BYTES = 4_000
# An audit that finds something may have left more behind, so its files get this many in all.
PASSES = 3
# After so many audits that read nothing of their list, the next gets other files.
_UNREAD_TRIES = 2


def progress_of(content: str, seen: Audited | None) -> Audited:
    """How far a file's audit is. `content` is its id, so a changed file starts again."""
    return seen if seen and seen.content == content else Audited(content, PASSES, "")


def pending(files: Mapping[str, str], audited: Mapping[str, Audited]) -> list[str]:
    return [path for path in files if path not in audited or progress_of(files[path], audited[path]).passes_left]


def choose(
    files: Mapping[str, str], audited: Mapping[str, Audited], scores: Mapping[str, float], sizes: Mapping[str, int]
) -> list[str]:
    """The files of the next audit: unread ones by score, then those read longest ago.

    A quarter of the list goes to those that have waited longest, or files that keep changing would always fill it.
    """
    candidates = _by_worth(pending(files, audited) or files, scores, sizes)

    def urgency(seen: Audited | None) -> tuple[int, str, int]:
        if seen is None:
            return 0, "", 0
        was_read = seen.passes_left < PASSES
        return seen.unread // _UNREAD_TRIES, seen.at if was_read else "", seen.unread if was_read else 0

    def urgency_now(path: str) -> tuple[int, str, int]:
        return urgency(progress_of(files[path], audited[path]) if path in audited else None)

    ordered = sorted(candidates, key=urgency_now)
    waiting, room = [], LIST_BYTES // 4
    for path in sorted(candidates, key=lambda path: urgency(audited.get(path)))[: LIST_FILES // 4]:
        if room > 0:
            waiting.append(path)
            room -= sizes[path]
    chosen = within_budget(dict.fromkeys([*waiting, *ordered]), sizes)
    return sorted(chosen, key=lambda path: (urgency_now(path), -scores[path]))


def _by_worth(paths: Iterable[str], scores: Mapping[str, float], sizes: Mapping[str, int]) -> list[str]:
    """Orders the paths by score per byte. The best file comes first whatever its size, if that raises the total."""
    ordered = sorted(paths, key=lambda path: (-scores[path] / (sizes[path] + PLACE_BYTES), path))
    led = list(dict.fromkeys([*sorted(ordered, key=lambda path: -scores[path])[:1], *ordered]))
    return max(ordered, led, key=lambda order: math.fsum(scores[path] for path in within_budget(order, sizes)))


def within_budget(ordered: Iterable[str], sizes: Mapping[str, int]) -> list[str]:
    """Each file that still fits. The first always does, so one that is over the budget gets a list to itself."""
    chosen: list[str] = []
    room = LIST_BYTES
    for path in ordered:
        if not chosen or sizes[path] <= room:
            chosen.append(path)
            room -= sizes[path]
        if len(chosen) == LIST_FILES:
            break
    return chosen


def after_pass(before: Audited, *, found_something: bool) -> Audited:
    return replace(before, passes_left=max(before.passes_left - 1, 0) if found_something else 0, next_line=1)
