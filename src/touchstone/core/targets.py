"""Which targets a change reaches."""

import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

from touchstone.core.paths import is_under

TEST = "application-test"
"""The capability of a gate that runs a target's tests."""
BUILD = "application-build"
"""The capability of a gate that only builds."""
WHITESPACE_CHECK = ("git", "diff", "--check")
"""A gate that runs none of the repository's code."""


class Placed(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def dependencies(self) -> Sequence[str]: ...


def affected(targets: Mapping[str, Placed], paths: Iterable[str]) -> list[str]:
    """The targets around the paths, and all that depend on the innermost; every target if a path is shared."""
    folders = {name: posixpath.normpath(target.path) for name, target in targets.items()}
    enclosing: set[str] = set()
    reached: set[str] = set()
    for path in paths:
        around = {name: folder for name, folder in folders.items() if is_under(path, folder)}
        innermost = max(set(around.values()) - {"."}, key=len, default=None)
        if innermost is None:
            return list(targets)
        enclosing.update(around)
        reached.update(name for name, folder in around.items() if folder == innermost)
    while dependents := _dependents(targets, reached):
        reached |= dependents
    return [name for name in targets if name in reached or name in enclosing]


def _dependents(targets: Mapping[str, Placed], reached: Collection[str]) -> set[str]:
    return {
        name
        for name, target in targets.items()
        if name not in reached and any(dependency in reached for dependency in target.dependencies)
    }
