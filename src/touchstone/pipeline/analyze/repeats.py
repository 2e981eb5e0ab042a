"""Recognises a finding that was made before, and a person who is already changing the same lines."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from touchstone.core.repeats.edits import Block, Edit, FilePair, Kind, changed_lines, edits_in, main_edits
from touchstone.core.repeats.fingerprint import decode
from touchstone.core.repeats.match import Matcher
from touchstone.core.run_state import CompetingPullRequest
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror


def finding_id(fingerprint: str) -> str:
    decoded = decode(fingerprint)
    return decoded.id if decoded else hashlib.sha256(ascii(fingerprint).encode()).hexdigest()[:12]


def first_repeat(
    fingerprint: str, earlier: Mapping[str, str], mirror: Mirror, base: str, merged: Collection[str] = ()
) -> str | None:
    """The key of the first earlier fingerprint of the same finding. A merged one counts only once it is reverted."""
    new = decode(fingerprint)
    if new is None or not earlier:
        return None
    matcher = Matcher(new, mirror.files(base), lambda path: mirror.read_file(base, path) or b"")
    merged = set(merged)
    for key, text in earlier.items():
        if (old := decode(text)) and matcher.repeats(old, merged=key in merged):
            return key
    return None


def competitor(
    changes: Changes, competing: Sequence[CompetingPullRequest], mirror: Mirror
) -> CompetingPullRequest | None:
    """The first of `competing` that changes lines which `changes` does."""
    ours: dict[str, list[Edit]] = {}
    for edit in main_edits(changes.pairs()) if competing else ():
        ours.setdefault(edit.file.old.path, []).append(edit)
    for pull in competing:
        fork = mirror.git.optional("merge-base", changes.base, pull.head)
        if fork is None:
            continue
        renamed = Changes(mirror, fork, changes.base).renames()
        then = {old: new for old, new in renamed.items() if new in ours} | {path: path for path in ours}
        if any(_collides(ours[then[file.old.path]], file) for file in Changes(mirror, fork, pull.head).pairs(then)):
            return pull
    return None


def _collides(ours: Sequence[Edit], file: FilePair) -> bool:
    theirs = edits_in(file, ours[0].view)
    if not theirs:
        return False
    if theirs[0].kind is Kind.WHOLE_FILE and file.old.text is not None and file.old.text == file.new.text:
        return ours[0].kind is Kind.WHOLE_FILE  # A rename or a new mode changes no line.
    if ours[0].kind >= Kind.NEW_FILE or theirs[0].kind >= Kind.NEW_FILE:
        return True
    drift = changed_lines(theirs[0].old, ours[0].old)
    our_lines = {edit.lines for edit in ours}
    their_lines = filter(None, (_today(edit.lines, drift) for edit in theirs))
    return any((a, b) == (c, d) or (a < d and c < b) for a, b in their_lines for c, d in our_lines)


def _today(lines: tuple[int, int], drift: Sequence[Block]) -> tuple[int, int] | None:
    """Where a range of a merge base's lines is in today's base; None if those lines have been deleted."""
    first, last = lines
    if first == last:
        return _line_today(first, drift)[0], _line_today(first, drift)[0]
    start, end = _line_today(first, drift)[0], _line_today(last - 1, drift)[1]
    return (start, end) if start < end else None


def _line_today(line: int, drift: Sequence[Block]) -> tuple[int, int]:
    shift = 0
    for first, last, new_first, new_last in drift:
        if line < first:
            break
        if line < last and last - first != new_last - new_first:
            return new_first, new_last
        shift = new_last - last
    return line + shift, line + shift + 1
