"""Scores files by the signs that they hold a defect. `benchmarks/ranking.py` measures it on real histories."""

from collections.abc import Mapping, Sequence

from touchstone.pipeline.audit.history import Touch
from touchstone.ports.repository_map import RepositoryMap

_FIX_WEIGHT = 5
_HALF_WEIGHT_AGE = 15
_NEVER_CHANGED = 0.03


def score(path: str, found: RepositoryMap, history: Mapping[str, Sequence[Touch]]) -> float:
    """Higher with recent fixes and changes, with more files that depend on it, and with fewer tests that do."""
    changes = _NEVER_CHANGED + sum(map(_weight, history.get(path, ())))
    if not found.dependents.get(path):
        return changes
    users, tests = len(found.used_by(path, "source")), len(found.used_by(path, "test"))
    return changes * float(((1 + users) / (1 + tests)) ** 0.1)


def _weight(touch: Touch) -> float:
    return (_FIX_WEIGHT if touch.is_fix else 1) / (1 + touch.age / _HALF_WEIGHT_AGE) / float(touch.files**0.25)
