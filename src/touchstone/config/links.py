"""Follows the symbolic links in a path, on a disk or in a commit, and remembers each."""

import posixpath
from dataclasses import dataclass, field
from typing import Protocol

_MOST_LINKS = 40


class Tree(Protocol):
    def holds(self, path: str) -> bool:
        """Whether the path is within its bounds."""

    def exists(self, path: str) -> bool: ...

    def link_at(self, path: str) -> str | None:
        """What the link there points to; None for anything else."""


@dataclass
class Route:
    """Where a path ends, which need not exist, and the links on the way. `fault` says why the last is broken."""

    end: str
    links: list[str] = field(default_factory=list)
    fault: str | None = None


def follow(tree: Tree, path: str) -> Route:
    route = Route("")
    _walk(tree, route, path)
    return route


def _walk(tree: Tree, route: Route, path: str) -> None:
    if path.startswith("/"):
        route.end = "/"
    for part in path.split("/"):
        if route.fault or not tree.holds(route.end):
            return
        route.end = posixpath.normpath(posixpath.join(route.end, part))
        if (target := tree.link_at(route.end)) is not None:
            _take_link(tree, route, target)


def _take_link(tree: Tree, route: Route, target: str) -> None:
    link = route.end
    route.links.append(link)
    if len(route.links) > _MOST_LINKS:
        route.fault = f"{link} is a symbolic link that leads in a circle, or through over {_MOST_LINKS} others"
        return
    route.end = posixpath.dirname(link)
    _walk(tree, route, target)
    if route.fault is None and not (tree.holds(route.end) and tree.exists(route.end)):
        why = "does not exist" if tree.holds(route.end) else "is outside the repository"
        route.fault = f'{link} is a symbolic link to "{target:.200}", which {why}'
