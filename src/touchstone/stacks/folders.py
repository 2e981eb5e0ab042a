"""Arithmetic on paths in a repository, whose root is "."."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

ROOT = "."


def join(folder: str, name: str) -> str:
    return name if folder == ROOT else f"{folder}/{name}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def follow(folder: str, reference: str) -> str:
    """Where a manifest's relative path leads. One that leaves the repository names nothing in it."""
    return posixpath.normpath(posixpath.join(folder, reference.replace("\\", "/")))


def relative(path: str, folder: str) -> str:
    return ROOT if path == folder else path.removeprefix(f"{folder}/")


def above(folder: str) -> Iterator[str]:
    """Nearest first."""
    while folder != ROOT:
        folder = parent(folder)
        yield folder


def at_or_above(folder: str) -> list[str]:
    return [folder, *above(folder)]


def top_down(folders: Iterable[str]) -> list[str]:
    return sorted(set(folders), key=lambda folder: [] if folder == ROOT else folder.split("/"))


def matches(patterns: Iterable[str], path: str) -> bool:
    """Globs as workspaces write them: `*` stays within a name, and `**` spans any number of folders."""
    names = path.split("/")
    return any(_fits(follow(ROOT, pattern).split("/"), names) for pattern in patterns)


def _fits(steps: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], step)}
        if not reached:
            return False
    return len(names) in reached
