"""Reads configuration files and briefs from a folder or a commit, and follows their symbolic links."""

import os
import posixpath
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from touchstone.config.checks.pasted import hide
from touchstone.core import limits
from touchstone.core.errors import ConfigError, Problem
from touchstone.system.resources import resource

if TYPE_CHECKING:  # Slow to import, and a command that reads only folders does not need it.
    from touchstone.system.mirror import Mirror


_LONGEST_LINK = 4096
_MOST_LINKS = 40
BUILTIN = "builtin:"
AUDIT_BRIEFS = ("code-audit", "harness-review", "hardcode", "naming", "error-handling", "test-coverage")
BUILTIN_BRIEFS = (*AUDIT_BRIEFS, "issue", "lead", "plan", "implement")
LEAD_BRIEF = f"{BUILTIN}lead"


def expand_home(path: str) -> str:
    return os.path.expanduser(path)  # pathlib would raise for an unknown ~user.


class Files(Protocol):
    def read(self, path: str) -> bytes | None:
        """The content at a path relative to the configuration's folder; None if there is no such file."""

    def describe(self, path: str) -> str:
        """The path as messages should show it."""


@dataclass(frozen=True)
class FolderFiles:
    folder: Path
    seen: dict[str, bytes | None] = field(default_factory=dict, compare=False, repr=False)
    """Each file is read once, so that every caller sees the same content."""

    def read(self, path: str) -> bytes | None:
        file = os.path.join(self.folder, expand_home(path))
        if file not in self.seen:
            self.seen[file] = _read(file)
        return self.seen[file]

    def describe(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))


@dataclass(frozen=True)
class StagedFiles:
    """Files as they would be after `changes`, so that those can be loaded before they are written."""

    beneath: Files
    changes: Mapping[str, bytes]

    def read(self, path: str) -> bytes | None:
        name = posixpath.normpath(path)
        return self.changes[name] if name in self.changes else self.beneath.read(path)

    def describe(self, path: str) -> str:
        return self.beneath.describe(path)


def _read(file: str) -> bytes | None:
    try:
        found = os.stat(file)
        if not stat.S_ISREG(found.st_mode):
            return None
        # One byte more than the limit is enough to refuse the file.
        with open(file, "rb") as stream:
            return stream.read(min(found.st_size, limits.CONFIG_BYTES) + 1)
    except ValueError:
        return None
    except OSError as error:
        refuse_broken_link(file)
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return None
        message = f"cannot be read ({error.strerror}); check the path and its permissions"
        raise ConfigError([Problem("config-unreadable", message, path=os.path.normpath(file))]) from None


def refuse_broken_link(file: str) -> None:
    """Raises if a broken symbolic link is the reason that `file` could not be found."""
    # Most such files are only absent, and a large fleet has thousands.
    nearest = file
    while not os.access(nearest, os.F_OK, follow_symlinks=False) and (parent := os.path.dirname(nearest)) != nearest:
        nearest = parent
    if os.path.islink(nearest):
        _unbroken(_follow(_Disk(), str(Path(file).absolute())), file)


class _Entry(NamedTuple):
    mode: str
    kind: str
    id: str
    size: str


@dataclass(frozen=True)
class CommitFiles:
    """A commit's files. Links are followed as in a checkout, but only within the commit."""

    mirror: "Mirror"
    commit: str
    _folders: dict[str, dict[str, _Entry]] = field(default_factory=dict, compare=False, repr=False)
    _blobs: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def read(self, path: str) -> bytes | None:
        entry = self._entry(self.real_path(path))
        return self._content(entry) if entry and entry.kind == "blob" else None

    def describe(self, path: str) -> str:
        return path

    def real_path(self, path: str) -> str:
        """Where the file is, or would be written. Raises if a link on the way is broken."""
        return _unbroken(_follow(self, posixpath.normpath(path)), path).end

    def contains(self, path: str) -> bool:
        return not f"{path}/".startswith(("/", "../")) or not path

    def exists(self, path: str) -> bool:
        return self._entry(path) is not None

    def link_at(self, path: str) -> str | None:
        entry = self._entry(path)
        return os.fsdecode(self._content(entry)[:_LONGEST_LINK]) if entry and entry.mode == "120000" else None

    def _entry(self, path: str) -> _Entry | None:
        entry: _Entry | None = _Entry("040000", "tree", self.commit, "-")
        for name in path.split("/") if path != "." else ():
            if entry is None or entry.kind != "tree":
                return None
            entry = self._listing(entry.id).get(name)
        return entry

    def _listing(self, tree: str) -> dict[str, _Entry]:
        if tree not in self._folders:
            rows = (row.partition("\t") for row in self.mirror.git.paths("ls-tree", "-z", "--long", tree))
            self._folders[tree] = {name: _Entry(*facts.split()) for facts, _, name in rows}
        return self._folders[tree]

    def _content(self, entry: _Entry) -> bytes:
        if int(entry.size) > limits.CONFIG_BYTES:
            # Its length alone gets it refused, so it is not brought into memory.
            return b"?" * (limits.CONFIG_BYTES + 1)
        if entry.id not in self._blobs:
            self._blobs[entry.id] = self.mirror.git.raw("cat-file", "blob", entry.id)
        return self._blobs[entry.id]


def link_paths(files: Files, config_path: str, paths: Iterable[str]) -> list[str]:
    """The links that `paths` go through, and where they end. All are relative to the repository's root."""
    if isinstance(files, CommitFiles):
        root, routes = "", [_follow(files, path) for path in paths]
    elif isinstance(files, FolderFiles):
        root = os.path.join((files.folder.resolve() / "_").parents[config_path.count("/")], "")
        routes = [_follow(_Disk(), root + path) for path in paths]
    else:
        return []
    steps = (step for route in routes if route.links for step in (*route.links, route.end))
    return [step.removeprefix(root) for step in steps if step.startswith(root) and step not in (".", "/")]


@dataclass
class _Route:
    """Where a path ends, which need not exist, and the links on the way. `fault` says why the last is broken."""

    end: str
    links: list[str] = field(default_factory=list)
    fault: str | None = None


class _Disk:
    def contains(self, path: str) -> bool:
        return True

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def link_at(self, path: str) -> str | None:
        return os.readlink(path) if os.path.islink(path) else None


def _follow(tree: _Disk | CommitFiles, path: str) -> _Route:
    route = _Route("")
    _walk(tree, route, path)
    return route


def _walk(tree: _Disk | CommitFiles, route: _Route, path: str) -> None:
    if path.startswith("/"):
        route.end = "/"
    for part in path.split("/"):
        if route.fault or not tree.contains(route.end):
            return
        route.end = posixpath.normpath(posixpath.join(route.end, part))
        if (target := tree.link_at(route.end)) is not None:
            _take_link(tree, route, target)


def _take_link(tree: _Disk | CommitFiles, route: _Route, target: str) -> None:
    link = route.end
    route.links.append(link)
    if len(route.links) > _MOST_LINKS:
        route.fault = f"{link} is a symbolic link that leads in a circle, or through over {_MOST_LINKS} others"
        return
    route.end = posixpath.dirname(link)
    _walk(tree, route, target)
    if route.fault is None and not (tree.contains(route.end) and tree.exists(route.end)):
        why = "does not exist" if tree.contains(route.end) else "is outside the repository"
        route.fault = f'{link} is a symbolic link to "{target:.200}", which {why}'


def _unbroken(route: _Route, path: str) -> _Route:
    if route.fault:
        message = f"{route.fault}; point it at a file in the repository, or put the file itself there"
        raise ConfigError([Problem("config-link", hide(message), path=os.path.normpath(path))])
    return route


def read_brief(files: Files, reference: str) -> bytes | None:
    if not reference.startswith(BUILTIN):
        return files.read(reference)
    name = reference.removeprefix(BUILTIN)
    return builtin_text(name).encode() if name in BUILTIN_BRIEFS else None


def review_brief_path(reference: str) -> str | None:
    """The path of the review.md beside a custom brief, which need not exist; None for a built-in brief."""
    return None if reference.startswith(BUILTIN) else posixpath.join(posixpath.dirname(reference), "review.md")


def builtin_text(name: str) -> str:
    return resource(f"briefs/{name}.md").read_text(encoding="utf-8")
