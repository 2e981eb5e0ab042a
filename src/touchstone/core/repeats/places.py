"""Where an edit that was made on another base belongs in a file as it is today."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from touchstone.core.repeats.fingerprint import CONTEXT, SEAM, TOUCHED, WORD, Mark, digest, token_hash
from touchstone.core.repeats.tokens import Source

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


class Terrain:
    """One of today's files, indexed for looking marks up."""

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

    def has_scope(self, mark: Mark) -> bool:
        return mark.scope in self._scopes

    def in_scope(self, mark: Mark) -> Place | None:
        return self._best(mark, *self._scopes[mark.scope], _FIT_IN_SCOPE) if self.has_scope(mark) else None

    def find(self, mark: Mark) -> Place | None:
        return self.in_scope(mark) or self._best(mark, 0, len(self._hashes), _FIT_ELSEWHERE)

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

    def names_today(self, mark: Mark, place: Place | None) -> frozenset[int]:
        """The mark's names, with any that has been renamed around its place brought up to date."""
        if place is None:
            return mark.names
        nearby = set(self._hashes[max(0, place.start - 3 * CONTEXT) : place.end + 3 * CONTEXT])
        today = {p.token: self._at(place.start + p.distance) for p in _probes(mark) if p.token not in nearby}
        return frozenset(today[name] if today.get(name, 0) & WORD else name for name in mark.names)

    def undone(self, mark: Mark, place: Place) -> bool:
        """Whether the code at `place` is as it was before the edit, and the edit's result is nowhere in its scope."""
        seam = [probe for probe in _probes(mark) if -SEAM // 2 <= probe.distance < mark.size + SEAM // 2]
        if any(self._at(place.start + probe.distance) != probe.token for probe in seam):
            return False
        first, last = self._scopes.get(mark.scope, (0, len(self._hashes)))
        tokens = self.source.tokens
        starts = range(max(0, first - SEAM), last)
        return place.fit == 1 or all(digest(tokens[at : at + mark.result_size]) != mark.result for at in starts)

    def _best(self, mark: Mark, first: int, last: int, least: float) -> Place | None:
        probes = _probes(mark)
        votes: dict[int, int] = defaultdict(int)
        for distance, token, weight in probes:
            positions = self._positions.get(token, [])
            low, high = bisect_left(positions, first + distance), bisect_left(positions, last + distance + 1)
            for position in positions[low:high]:
                votes[position - distance] += weight
        enough = 0.7 * max(votes.values(), default=0)
        places = [Place(at, at + mark.size, self._fit(probes, at)) for at, count in votes.items() if count >= enough]

        def rank(place: Place) -> tuple[float, int]:
            same_name = digest(self.source.line(place.start).scope[-1:]) == mark.leaf
            return place.fit + 0.1 * same_name, -abs(place.start - first - mark.offset)

        return max((place for place in places if place.fit >= least), key=rank, default=None)

    def _fit(self, probes: list[Probe], start: int) -> float:
        earned = 0.0
        for distance, token, weight in probes:
            found = self._at(start + distance)
            earned += weight * (1 if found == token else _RENAMED_CREDIT if found & token & WORD else 0)
        return earned / sum(probe.weight for probe in probes)

    def _at(self, position: int) -> int:
        return self._hashes[position] if 0 <= position < len(self._hashes) else 0


def _probes(mark: Mark) -> list[Probe]:
    distances = [*range(-CONTEXT, TOUCHED), *range(mark.size, mark.size + CONTEXT)]
    return [
        Probe(distance, token, _OWN_LINE_WEIGHT if -mark.before <= distance < mark.size + mark.after else 1)
        for distance, token in zip(distances, mark.window, strict=True)
        if token
    ]
