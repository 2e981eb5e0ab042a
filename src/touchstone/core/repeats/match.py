"""Decides whether an earlier patch makes the same change as a new one, by locating both in today's files."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from touchstone.core.repeats.edits import Kind
from touchstone.core.repeats.fingerprint import (
    CONTEXT,
    MARGIN,
    TOUCHED,
    WORD,
    Fingerprint,
    HashedEdit,
    digest,
    token_hash,
)
from touchstone.core.repeats.tokens import Source, View

_SIMILAR_NAMES = 0.5
_SAME_CONTENT = 0.75
_SHARED_CONTEXT = 0.3
_LEAST_SHARE = 0.2
_GUARD_REACH = 40
_FIT_IN_SCOPE = 0.5
_FIT_ELSEWHERE = 0.62
_RENAMED_CREDIT = 0.45
_OWN_LINE_WEIGHT = 4
_CLAUSE_ENDS = {",", ";", "and", "or", "&&", "||", "?", ":", "{", "}", "if", "else"}
_CLAUSE_REACH = 2


class Place(NamedTuple):
    start: int
    end: int
    fit: float


class Probe(NamedTuple):
    """A token expected at `distance` from the start of an edit."""

    distance: int
    token: int
    weight: int


class FileIndex:
    """One of today's files, indexed to find where an edit that was made on another base belongs."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._hashes = [token_hash(token) for token in source.tokens]
        self._positions: dict[int, list[int]] = defaultdict(list)
        for position, token in enumerate(self._hashes):
            self._positions[token].append(position)
        self._scopes: dict[int, tuple[int, int]] = {}
        names = {scope: digest(scope) for scope in source.scopes}
        for number, line in enumerate(source.lines):
            opening, _ = self._scopes.get(names[line.scope], (source.starts[number], 0))
            self._scopes[names[line.scope]] = (opening, source.starts[number + 1])

    def in_scope(self, edit: HashedEdit) -> Place | None:
        return self._best(edit, *self._scopes[edit.scope], _FIT_IN_SCOPE) if edit.scope in self._scopes else None

    def find(self, edit: HashedEdit) -> Place | None:
        return self.in_scope(edit) or self._best(edit, 0, len(self._hashes), _FIT_ELSEWHERE)

    def touching(self, one: Place, other: Place) -> bool:
        """Whether two places overlap, or are close together in one clause of one line."""
        start, end = max(one.start, other.start), min(one.end, other.end)
        if start < end or one[:2] == other[:2]:
            return True
        tokens, line_at = self.source.tokens, self.source.line_at
        if start - end > _CLAUSE_REACH or _CLAUSE_ENDS.intersection(tokens[end:start]):
            return False
        left, right = sorted((one, other))
        last, first = left.end - (left.start < left.end), right.start - (right.start == right.end)
        return start < end + (left.end > right.start) or len(set(line_at[min(last, first) : max(last, first) + 1])) < 2

    def names_today(self, edit: HashedEdit, place: Place | None) -> frozenset[int]:
        """The edit's identifiers, with the new name of any that has since been renamed near its place."""
        if place is None:
            return edit.names
        nearby = set(self._hashes[max(0, place.start - 3 * CONTEXT) : place.end + 3 * CONTEXT])
        today = {p.token: self._at(place.start + p.distance) for p in _probes(edit) if p.token not in nearby}
        return frozenset(today[name] if today.get(name, 0) & WORD else name for name in edit.names)

    def undone(self, edit: HashedEdit, place: Place) -> bool:
        """Whether the code at `place` is as it was before the edit, and the edit's result is nowhere in its scope."""
        margin = [probe for probe in _probes(edit) if -MARGIN // 2 <= probe.distance < edit.size + MARGIN // 2]
        if any(self._at(place.start + probe.distance) != probe.token for probe in margin):
            return False
        first, last = self._scopes.get(edit.scope, (0, len(self._hashes)))
        tokens = self.source.tokens
        starts = range(max(0, first - MARGIN), last)
        return place.fit == 1 or all(digest(tokens[at : at + edit.result_size]) != edit.result for at in starts)

    def _best(self, edit: HashedEdit, first: int, last: int, least: float) -> Place | None:
        probes = _probes(edit)
        votes: dict[int, int] = defaultdict(int)
        for distance, token, weight in probes:
            positions = self._positions.get(token, [])
            low, high = bisect_left(positions, first + distance), bisect_left(positions, last + distance + 1)
            for position in positions[low:high]:
                votes[position - distance] += weight
        enough = 0.7 * max(votes.values(), default=0)
        places = [Place(at, at + edit.size, self._fit(probes, at)) for at, count in votes.items() if count >= enough]

        def rank(place: Place) -> tuple[float, int]:
            same_name = digest(self.source.line(place.start).scope[-1:]) == edit.leaf
            return place.fit + 0.1 * same_name, -abs(place.start - first - edit.offset)

        return max((place for place in places if place.fit >= least), key=rank, default=None)

    def _fit(self, probes: list[Probe], start: int) -> float:
        earned = 0.0
        for distance, token, weight in probes:
            found = self._at(start + distance)
            earned += weight * (1 if found == token else _RENAMED_CREDIT if found & token & WORD else 0)
        return earned / sum(probe.weight for probe in probes)

    def _at(self, position: int) -> int:
        return self._hashes[position] if 0 <= position < len(self._hashes) else 0


def _probes(edit: HashedEdit) -> list[Probe]:
    distances = [*range(-CONTEXT, TOUCHED), *range(edit.size, edit.size + CONTEXT)]
    return [
        Probe(distance, token, _OWN_LINE_WEIGHT if -edit.before <= distance < edit.size + edit.after else 1)
        for distance, token in zip(distances, edit.window, strict=True)
        if token
    ]


class Matcher:
    """Compares patches with `new`. `entries` has each base file's mode and object, and `read` gives its text."""

    def __init__(self, new: Fingerprint, entries: Mapping[str, str], read: Callable[[str], bytes]) -> None:
        self._new = new
        self._entries = entries
        self._read = read
        self._paths = {digest(path): path for path in entries}
        self._indexes: dict[tuple[int, int], FileIndex] = {}
        self._places: dict[tuple[HashedEdit, int], Place | None] = {}
        self._scopes = {edit.scope for edit in new.edits}
        self._context = {token for edit in new.edits for token in edit.window}

    def repeats(self, earlier: Fingerprint, *, merged: bool, declined: bool) -> bool:
        if earlier.id == self._new.id and not merged:
            return True
        pairs = [
            (index, new_index)
            for index, old in enumerate(earlier.edits)
            if self._may_match(old)
            for new_index, new in enumerate(self._new.edits)
            if self._same(old, new) and (not merged or self._undone(old, new))
        ]
        if not pairs or (declined and self._drops_a_second_change(earlier, pairs)):
            return False
        shares = len({a for a, _ in pairs}) / len(earlier.edits), len({b for _, b in pairs}) / len(self._new.edits)
        return min(shares) >= 0.5 or (max(shares) > 0.5 and min(shares) >= _LEAST_SHARE)

    def _drops_a_second_change(self, earlier: Fingerprint, pairs: Sequence[tuple[int, int]]) -> bool:
        """Whether `earlier` also made an unrelated edit, for which it may have been declined."""
        if earlier.is_sample:
            return False
        matched = {index for index, _ in pairs}
        shared = [earlier.edits[index] for index in matched]
        places = {(edit.path, edit.scope) for edit in (*shared, *self._new.edits)}
        only_drops = {edit.result for edit in self._new.edits} <= {edit.result for edit in shared}
        # Another wording of one fix may touch other lines of its definition, or add other lines anywhere.
        return any(
            (only_drops or (edit.kind == Kind.CHANGE and (edit.path, edit.scope) not in places))
            and not any(_belong_together(edit, other) for other in shared)
            and self._is_still_to_make(edit)
            for index, edit in enumerate(earlier.edits)
            if index not in matched
        )

    def _is_still_to_make(self, edit: HashedEdit) -> bool:
        if edit.kind >= Kind.NEW_FILE:
            return self._undone(edit, edit)
        return edit.path in self._paths and self._undone(edit, edit)

    def _may_match(self, old: HashedEdit) -> bool:
        if old.kind >= Kind.NEW_FILE or old.scope in self._scopes:
            return True
        tokens = set(old.window) - {0}
        return len(tokens & self._context) >= _SHARED_CONTEXT * len(tokens)

    def _same(self, old: HashedEdit, new: HashedEdit) -> bool:
        if Kind.WHOLE_FILE in (old.kind, new.kind):
            return (old.kind, old.path, old.result) == (new.kind, new.path, new.result)
        if Kind.NEW_FILE in (old.kind, new.kind):
            least = _SIMILAR_NAMES if old.path == new.path else _SAME_CONTENT
            return old.kind == new.kind and _similarity(old.names, new.names) >= least
        if old.view != new.view or new.path not in self._paths:
            return False
        file, there, here = self._index(new.path, new.view), self._place(old, new), self._place(new, new)
        names = file.names_today(old, there) if Kind.NEW_LINES in (old.kind, new.kind) else old.names
        one_scope = (old.path, old.scope) == (new.path, new.scope)
        if old.kind == new.kind == Kind.NEW_LINES and one_scope:
            return _similarity(names, new.names) >= _SIMILAR_NAMES
        if there is None or here is None:
            return False
        if old.kind == new.kind == Kind.CHANGE:
            return file.touching(there, here)
        if not one_scope and file.source.line(there.start).scope != file.source.line(here.start).scope:
            return False
        if old.kind == new.kind:
            return _similarity(names, new.names) >= _SIMILAR_NAMES
        # One fix guards a line, and the other changes that line's use of what is guarded.
        guard, change = (there, here) if old.kind == Kind.NEW_LINES else (here, there)
        guarded, used = (names, new.names) if old.kind == Kind.NEW_LINES else (new.names, names)
        return 0 <= change.end - guard.start <= _GUARD_REACH and 2 * len(guarded & used) > len(guarded)

    def _undone(self, old: HashedEdit, new: HashedEdit) -> bool:
        path = self._paths.get(old.path)
        if old.kind == Kind.NEW_FILE:
            return path is None
        if old.kind == Kind.WHOLE_FILE:
            return digest(self._entries[path] if path else "") == old.scope
        place = self._place(old, new)
        return place is not None and self._index(new.path, new.view).undone(old, place)

    def _place(self, edit: HashedEdit, new: HashedEdit) -> Place | None:
        """Where `edit` belongs in the file that `new` edits. None if it is nowhere there, or still in another."""
        key = (edit, new.path)
        if key not in self._places:
            place = self._index(new.path, edit.view).find(edit)
            if place and edit.path != new.path and edit.path in self._paths:
                original = self._index(edit.path, edit.view)
                elsewhere = original.find(edit)
                if original.in_scope(edit) or (elsewhere and elsewhere.fit >= place.fit):
                    place = None
            self._places[key] = place
        return self._places[key]

    def _index(self, path: int, view: int) -> FileIndex:
        if (path, view) not in self._indexes:
            name = self._paths[path]
            self._indexes[path, view] = FileIndex(Source(name, self._read(name), View(view)))
        return self._indexes[path, view]


def _belong_together(one: HashedEdit, other: HashedEdit) -> bool:
    """Whether they are one edit made in two places, or one uses a name that the other brings in."""
    if (one.kind, one.touched, one.names) == (other.kind, other.touched, other.names):
        return True
    return bool((one.names - set(one.window)) & (other.names - set(other.window)))


def _similarity(one: frozenset[int], other: frozenset[int]) -> float:
    return len(one & other) / max(1, len(one | other))
