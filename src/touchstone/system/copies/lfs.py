"""Finds a tree's Git LFS pointers, keeps their content once, and puts it into working copies."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from touchstone.core import limits
from touchstone.system import folders
from touchstone.system.copies.addresses import Unavailable
from touchstone.system.copies.tree_rules import rules_of
from touchstone.system.mirror import Mirror

_POINTER = re.compile(rb"version https://\S+\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*")
_POINTER_BYTES = range(90, 1024)


class Pointer(NamedTuple):
    oid: str
    size: int


def pointers(mirror: Mirror, tree: str) -> dict[str, Pointer]:
    """The pointer at each path that the tree's attributes give to Git LFS."""
    rules = {entry.split()[1] for path, entry in mirror.files(tree).items() if _is_attributes(path, entry)}
    if not any(b"filter=lfs" in text for text in mirror.read_objects(rules).values()):
        return {}
    rows = (row.partition("\t") for row in mirror.git.paths("ls-tree", "-r", "-l", "-z", tree))
    files = {path: details.split()[2:] for details, _, path in rows if details.startswith("100")}
    small = {path: name for path, (name, size) in files.items() if int(size) in _POINTER_BYTES}
    with rules_of(mirror, tree) as found:
        kept = {path: small[path] for path, each in found.attributes(small).items() if each.get("filter") == "lfs"}
    texts = mirror.read_objects(set(kept.values()))
    matches = {path: _POINTER.fullmatch(texts[name]) for path, name in kept.items()}
    return {path: Pointer(match[1].decode(), int(match[2])) for path, match in matches.items() if match}


def _is_attributes(path: str, entry: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes" and entry.startswith("100")


class Objects:
    """The content of a repository's pointers and its submodules', by hash. Only the runner reads it."""

    def __init__(self, mirror_folder: Path) -> None:
        self.folder = mirror_folder / "lfs"
        self.incoming = mirror_folder / "lfs-incoming"
        """Where the runner puts what it sends to an SSH host, until that has checked it."""

    def has(self, pointer: Pointer) -> bool:
        file = self.folder / pointer.oid
        return file.is_file() and file.stat().st_size == pointer.size

    def add(self, pointer: Pointer, chunks: Iterable[bytes]) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        hasher = hashlib.sha256()
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            with Path(scratch, "content").open("wb") as stream:
                for chunk in chunks:
                    hasher.update(chunk)
                    if stream.write(chunk) and stream.tell() > pointer.size:
                        break
                found = Pointer(hasher.hexdigest(), stream.tell())
            if found != pointer:
                raise Unavailable("what came does not have the pointer's hash")
            Path(scratch, "content").rename(self.folder / pointer.oid)

    def take(self, pointer: Pointer, files: Iterable[Path]) -> bool:
        """Adds the first of the files that has the pointer's content, and says whether one did."""
        for file in files:
            try:
                if file.is_file() and file.stat().st_size == pointer.size:
                    with file.open("rb") as stream:
                        self.add(pointer, iter(partial(stream.read, limits.MIB), b""))
                    return True
            except (Unavailable, PermissionError):
                continue
        return False

    def keep_only(self, wanted: Collection[Pointer]) -> None:
        names = {pointer.oid for pointer in wanted}
        for file in [file for file in self.folder.glob("*") if file.name not in names]:
            folders.remove(file)

    def fill(self, mirror: Mirror, tree: str, folder: Path) -> dict[str, bytes]:
        """Replaces the pointers in a new checkout of the tree, as far as it can. Gives those files' digests."""
        filled = {}
        for path, pointer in pointers(mirror, tree).items() if self.folder.exists() else ():
            if self.has(pointer) and (file := folder / path).resolve() == file and file.is_file():
                shutil.copyfile(self.folder / pointer.oid, file)
                filled[path] = bytes.fromhex(pointer.oid)
        return filled
