"""A repository's files, listed once and read without following links: from a checkout, or from a commit."""

import errno
import io
import os
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core import limits
from touchstone.stacks.folders import ROOT, join
from touchstone.system import process
from touchstone.system.git import Git, work_tree_root

if TYPE_CHECKING:
    # It imports pydantic, which `profile detect` does not need.
    from touchstone.system.mirror import Mirror

MANIFEST_BYTES = 2 * limits.MIB
LOCKFILE_BYTES = 64 * limits.MIB
_BATCH_BYTES = 128 * limits.MIB
_LINK = "it is a symbolic link, and those are not followed; put the file itself here"


class Unreadable(Exception):
    """The message gives the cause and the fix."""


class Tree(ABC):
    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = frozenset(paths)
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._folders_with: defaultdict[str, list[str]] = defaultdict(list)
        self.folders = {ROOT}
        for path in sorted(self.paths):
            folder, _, name = path.rpartition("/")
            self._names[folder or ROOT].append(name)
            self._folders_with[name].append(folder or ROOT)
            while folder and folder not in self.folders:
                self.folders.add(folder)
                child, folder = folder, folder.rpartition("/")[0]
                self._children[folder or ROOT].append(child)

    @abstractmethod
    def read(self, path: str, limit: int = MANIFEST_BYTES) -> bytes:
        """The content of one of `paths`. Raises `Unreadable`."""

    @abstractmethod
    def preload(self, paths: Iterable[str]) -> None:
        """Reads small files ahead in one batch, where that is faster."""

    def names_in(self, folder: str) -> list[str]:
        return self._names.get(folder, [])

    def has(self, folder: str, *names: str) -> bool:
        return any(join(folder, name) in self.paths for name in names)

    def find(self, wanted: Callable[[str], object]) -> list[str]:
        """The paths of the files whose name passes `wanted`."""
        named = self._folders_with.items()
        return sorted(join(folder, name) for name, folders in named if wanted(name) for folder in folders)

    def walk(self, folder: str, skip: Callable[[str], bool]) -> Iterator[str]:
        """The files under a folder, shallowest first, but for those in the folders to skip."""
        queue = [folder]
        for current in queue:
            yield from (join(current, name) for name in self.names_in(current))
            queue += (child for child in self._children.get(current, ()) if not skip(child))


class CheckoutTree(Tree):
    """The files that git tracks or would add, as they are on disk now."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        rows = _list_checkout(folder)
        deleted = {row[2:] for row in rows if row.startswith("R ")}
        super().__init__({row[2:] for row in rows if not row.endswith("/")} - deleted)

    def read(self, path: str, limit: int = MANIFEST_BYTES) -> bytes:
        try:
            with os.fdopen(os.open(f"{self.folder}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                _check_size(size, limit)
                return file.read(size)
        except OSError as error:
            cause = f"it cannot be read ({error.strerror}); check the file and its permissions"
            raise Unreadable(_LINK if error.errno == errno.ELOOP else cause) from None

    def preload(self, paths: Iterable[str]) -> None:
        """Does nothing: reading from disk is already fast."""


class CommitTree(Tree):
    def __init__(self, mirror: "Mirror", commit: str) -> None:
        self._git = mirror.git
        self._blobs: dict[str, tuple[str, int]] = {}
        self._contents: dict[str, bytes] = {}
        links = []
        for row in self._git.paths("ls-tree", "-r", "-z", "--long", commit):
            facts, path = row.split("\t", 1)
            mode, _, blob, size = facts.split()
            if mode == "120000":
                links.append(path)
            elif size.isdigit():
                self._blobs[path] = (blob, int(size))
        super().__init__([*self._blobs, *links])

    def read(self, path: str, limit: int = MANIFEST_BYTES) -> bytes:
        if path not in self._blobs:
            raise Unreadable(_LINK)
        blob, size = self._blobs[path]
        _check_size(size, limit)
        return self._contents[blob] if blob in self._contents else self._git.raw("cat-file", "blob", blob)

    def preload(self, paths: Iterable[str]) -> None:
        wanted, total = [], 0
        for blob, size in dict.fromkeys(self._blobs[path] for path in paths if path in self._blobs):
            if blob not in self._contents and size <= min(MANIFEST_BYTES, _BATCH_BYTES - total):
                wanted.append(blob)
                total += size
        if wanted:
            stream = io.BytesIO(self._git.raw("cat-file", "--batch", stdin="\n".join(wanted).encode()))
            for blob in wanted:
                self._contents[blob] = stream.read(int(stream.readline().split()[2]) + 1)[:-1]


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Unreadable(f"it is over the limit of {limit // limits.MIB} MiB; shorten it")


def _list_checkout(folder: Path) -> list[str]:
    listing = ("ls-files", "-z", "-t", "--cached", "--deleted", "--others", "--exclude-standard")
    # These two lead git to the user's own ignore file.
    git = Git(folder, process.inherited("HOME", "XDG_CONFIG_HOME"))
    if work_tree_root(folder):
        return git.paths(*listing)
    # An empty repository elsewhere lets git apply the ignore rules of a folder that has none.
    with tempfile.TemporaryDirectory() as empty:
        git.raw("init", "--quiet", "--bare", "--template=", empty)
        return git.with_variables(GIT_DIR=empty, GIT_WORK_TREE=folder.absolute()).paths(*listing)
