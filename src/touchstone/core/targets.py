"""Which targets a change reaches."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

from touchstone.core.paths import is_under


class Placed(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def dependencies(self) -> Sequence[str]: ...


def affected(targets: Mapping[str, Placed], paths: Iterable[str]) -> list[str]:
    """The owners of the paths and all that depend on them; every target if a path is shared."""
    reached: set[str] = set()
    for path in paths:
        owners = _owners(targets, path)
        if not owners:
            return list(targets)
        reached |= owners
    while dependents := _dependents(targets, reached):
        reached |= dependents
    return [name for name in targets if name in reached]


def _owners(targets: Mapping[str, Placed], path: str) -> set[str]:
    """The innermost targets around a path. What lies only in the root may matter to any target."""
    folders = {name: target.path.removeprefix("./").strip("/") for name, target in targets.items()}
    around = {name: folder for name, folder in folders.items() if folder not in ("", ".") and is_under(path, folder)}
    innermost = max(around.values(), key=len, default=None)
    return {name for name, folder in around.items() if folder == innermost}


def _dependents(targets: Mapping[str, Placed], reached: Collection[str]) -> set[str]:
    return {
        name
        for name, target in targets.items()
        if name not in reached and any(dependency in reached for dependency in target.dependencies)
    }
