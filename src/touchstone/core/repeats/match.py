"""Whether an earlier finding is the one in hand, judged on today's base."""

from collections.abc import Callable, Mapping

from touchstone.core.repeats.edits import Kind
from touchstone.core.repeats.fingerprint import Fingerprint, Mark, digest
from touchstone.core.repeats.places import Place, Terrain
from touchstone.core.repeats.tokens import Source, View

_SIMILAR_NAMES = 0.5
_SAME_CONTENT = 0.75
_SHARED_CONTEXT = 0.3
_LEAST_SHARE = 0.2
_GUARD_REACH = 40


class Matcher:
    """`entries` is the mode and object of each file in the base, and `read` gives a file's text."""

    def __init__(self, new: Fingerprint, entries: Mapping[str, str], read: Callable[[str], bytes]) -> None:
        self._new = new
        self._entries = entries
        self._read = read
        self._paths = {digest(path): path for path in entries}
        self._terrains: dict[tuple[int, int], Terrain] = {}
        self._places: dict[tuple[Mark, int], Place | None] = {}
        self._scopes = {mark.scope for mark in new.marks}
        self._context = {token for mark in new.marks for token in mark.window}

    def repeats(self, earlier: Fingerprint, *, merged: bool) -> bool:
        if earlier.id == self._new.id and not merged:
            return True
        pairs = [
            (index, new_index)
            for index, old in enumerate(earlier.marks)
            if self._worth_a_look(old)
            for new_index, new in enumerate(self._new.marks)
            if self._same(old, new) and (not merged or self._undone(old, new))
        ]
        if not pairs:
            return False
        shares = len({a for a, _ in pairs}) / len(earlier.marks), len({b for _, b in pairs}) / len(self._new.marks)
        return min(shares) >= 0.5 or (max(shares) > 0.5 and min(shares) >= _LEAST_SHARE)

    def _worth_a_look(self, old: Mark) -> bool:
        if old.kind >= Kind.NEW_FILE or old.scope in self._scopes:
            return True
        tokens = set(old.window) - {0}
        return len(tokens & self._context) >= _SHARED_CONTEXT * len(tokens)

    def _same(self, old: Mark, new: Mark) -> bool:
        if Kind.WHOLE_FILE in (old.kind, new.kind):
            return (old.kind, old.path, old.result) == (new.kind, new.path, new.result)
        if Kind.NEW_FILE in (old.kind, new.kind):
            least = _SIMILAR_NAMES if old.path == new.path else _SAME_CONTENT
            return old.kind == new.kind and _likeness(old.names, new.names) >= least
        if old.view != new.view or new.path not in self._paths:
            return False
        terrain, there, here = self._terrain(new.path, new.view), self._place(old, new), self._place(new, new)
        names = terrain.names_today(old, there) if Kind.NEW_LINES in (old.kind, new.kind) else old.names
        one_scope = (old.path, old.scope) == (new.path, new.scope)
        if old.kind == new.kind == Kind.NEW_LINES and one_scope:
            return _likeness(names, new.names) >= _SIMILAR_NAMES
        if there is None or here is None:
            return False
        if old.kind == new.kind == Kind.CHANGE:
            return terrain.touching(there, here)
        if not one_scope and terrain.source.line(there.start).scope != terrain.source.line(here.start).scope:
            return False
        if old.kind == new.kind:
            return _likeness(names, new.names) >= _SIMILAR_NAMES
        # One fix guards a line, and the other changes that line's use of what is guarded.
        guard, change = (there, here) if old.kind == Kind.NEW_LINES else (here, there)
        guarded, used = (names, new.names) if old.kind == Kind.NEW_LINES else (new.names, names)
        return 0 <= change.end - guard.start <= _GUARD_REACH and 2 * len(guarded & used) > len(guarded)

    def _undone(self, old: Mark, new: Mark) -> bool:
        path = self._paths.get(old.path)
        if old.kind == Kind.NEW_FILE:
            return path is None
        if old.kind == Kind.WHOLE_FILE:
            return digest(self._entries[path] if path else "") == old.scope
        place = self._place(old, new)
        return place is not None and self._terrain(new.path, new.view).undone(old, place)

    def _place(self, mark: Mark, new: Mark) -> Place | None:
        """Where `mark` belongs in the file that `new` edits. None if it is nowhere there, or still in another."""
        key = (mark, new.path)
        if key not in self._places:
            place = self._terrain(new.path, mark.view).find(mark)
            if place and mark.path != new.path and mark.path in self._paths:
                home = self._terrain(mark.path, mark.view)
                elsewhere = home.find(mark)
                if home.in_scope(mark) or (elsewhere and elsewhere.fit >= place.fit):
                    place = None
            self._places[key] = place
        return self._places[key]

    def _terrain(self, path: int, view: int) -> Terrain:
        if (path, view) not in self._terrains:
            name = self._paths[path]
            self._terrains[path, view] = Terrain(Source(name, self._read(name), View(view)))
        return self._terrains[path, view]


def _likeness(one: frozenset[int], other: frozenset[int]) -> float:
    return len(one & other) / max(1, len(one | other))
