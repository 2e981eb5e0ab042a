"""A target's folder, from which declarations are looked for up to the repository's root."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from touchstone.config.toml.document import array
from touchstone.stacks.folders import ROOT, at_or_above, join
from touchstone.stacks.reader import Reader, dig, string
from touchstone.stacks.tree import Tree
from touchstone.toolchains.ranges import ANY, Range, parse

SHARED_FILES = 16
"""How many answers about large files to keep, since a workspace's targets all ask about the same ones."""
Declared = tuple[str, str]
"""A declaration's text, and its file."""


@dataclass(frozen=True)
class Place:
    tree: Tree
    read: Reader
    folder: str

    def upward(self, *names: str) -> list[str]:
        """The files with these names in the folder and above it, nearest first."""
        paths = (join(folder, name) for folder in at_or_above(self.folder) for name in names)
        return [path for path in paths if path in self.tree.paths]

    def nearest(self, *names: str) -> str:
        """Empty if there is none, which reads as an empty file."""
        return next(iter(self.upward(*names)), "")

    def inside(self, *suffixes: str) -> list[str]:
        paths = _ending_in(self.tree, suffixes)
        if self.folder == ROOT:
            return paths
        # "0" is the character after "/".
        return paths[bisect_left(paths, f"{self.folder}/") : bisect_left(paths, f"{self.folder}0")]

    def pins(self, files: tuple[str, ...], *keys: str) -> Iterator[Declared]:
        """What version managers would read: each line of the tool's own `files`, and asdf's and mise's `keys`."""
        for path in self.upward(*files, ".tool-versions", "mise.toml", ".mise.toml"):
            if path.endswith("mise.toml"):
                entries = [dig(self.read.toml(path), "tools", key) for key in keys]
                found = [string(dig(each, "version") or each) for entry in entries for each in array(entry) or [entry]]
            else:
                rows = [row.partition("#")[0].split() for row in self.read.text(path).splitlines()]
                is_shared = path.endswith(".tool-versions")
                found = [word for row in rows if row and (row[0] in keys or not is_shared) for word in row[is_shared:]]
            yield from ((text, path) for text in found if text)


@lru_cache(maxsize=SHARED_FILES)
def _ending_in(tree: Tree, suffixes: tuple[str, ...]) -> list[str]:
    return tree.find(lambda name: name.endswith(suffixes))


def first_range(declarations: Iterator[Declared] | list[Declared], within: Range = ANY) -> tuple[Range, str]:
    """The first declaration that names versions, some of them `within`, and its file. Without one, `within`."""
    for text, path in declarations:
        if (declared := parse(text)) != ANY and declared & within:
            return declared & within, path
    return within, ""


@lru_cache(maxsize=4 * SHARED_FILES)
def search(pattern: str, text: str) -> str:
    """The first group of the first match, or nothing."""
    found = re.search(pattern, text, re.MULTILINE | re.ASCII)
    return found[1] if found else ""
