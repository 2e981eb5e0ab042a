"""Maps a folder as it is on the disk now, and only reads it."""

import hashlib
import os
import stat
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from touchstone.context.repository_map import exclusions, index, outline
from touchstone.context.repository_map.cache import Cache
from touchstone.context.repository_map.index import Blob, Index
from touchstone.context.repository_map.listing import list_files
from touchstone.core.errors import UsageError
from touchstone.ports.repository_map import RepositoryMap
from touchstone.system.folders import user_cache

# A file can change twice within one tick of the file system's clock, so its times prove nothing until they are older.
_SETTLED_NANOSECONDS = 2_000_000_000
_KINDS = {stat.S_IFREG: None, stat.S_IFLNK: exclusions.LINK, stat.S_IFDIR: exclusions.OTHER_REPOSITORY}


@dataclass(frozen=True)
class Folder:
    path: Path
    index: Index

    @cached_property
    def map(self) -> RepositoryMap:
        return self.index.as_map(self.path.name)

    def content(self, path: str) -> bytes:
        return _content(f"{self.path}/{path}") or b""

    def lines(self, path: str) -> list[str]:
        return index.text_of(self.content(path)).split("\n")


def real_folder(given: Path) -> Path:
    root = Path(os.path.realpath(given))
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise UsageError("not-a-folder", f"{given} {cause}; name a repository, or a folder in one")
    return root


def scan(given: Path) -> Folder:
    root = real_folder(given)
    store, owner = Cache(user_cache() / "maps"), hashlib.sha256(os.fsencode(root)).hexdigest()[:32]
    files, left_out = _files_to_read(root)
    blobs = _blobs(files, root, store, f"times-{owner}")
    left_out |= dict.fromkeys(files.keys() - blobs.keys(), exclusions.UNREADABLE)

    def read(paths: Sequence[str]) -> dict[str, bytes]:
        contents = ((path, _content(f"{root}/{path}")) for path in paths)
        return {path: content for path, content in contents if content is not None and _id(content) == blobs[path].id}

    return Folder(root, index.build(blobs, left_out, read, outline.parse_here, store, owner, at_once=3))


def _blobs(files: Mapping[str, os.stat_result], root: Path, store: Cache, entry: str) -> dict[str, Blob]:
    """The id of each readable file's content. A file whose size and times are as before is not read."""
    before, settled = store.get(entry), time.time_ns() - _SETTLED_NANOSECONDS
    blobs, times = {}, {}
    for path, found in files.items():
        signature = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"
        if (known := before.get(path)) and known[0] == signature:
            blobs[path] = Blob(known[1], found.st_size)
        elif (content := _content(f"{root}/{path}")) is not None:
            blobs[path] = Blob(_id(content), len(content))
        if path in blobs and found.st_ctime_ns < settled:
            times[path] = [signature, blobs[path].id]
    if times != before:
        store.put(entry, times)
    return blobs


def _files_to_read(root: Path) -> tuple[dict[str, os.stat_result], dict[str, str]]:
    """The files to read, and the reason for each of the others."""
    reasons = {path: exclusions.reason_by_path(path) for path in list_files(root)}
    index.check_count(sum(reason is None for reason in reasons.values()), root)

    @cache
    def is_direct(folder: str) -> bool:
        """Git may still list a file whose folder has become a link."""
        parent, _, name = folder.rpartition("/")
        return not folder or (name != ".." and is_direct(parent) and not os.path.islink(f"{root}/{folder}"))  # noqa: PTH114

    files, left_out = {}, {}
    for path, reason in reasons.items():
        if not is_direct(path.rpartition("/")[0]):
            left_out[path] = exclusions.LINK
            continue
        try:
            found = os.lstat(f"{root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            left_out[path] = exclusions.UNREADABLE
            continue
        if why := _KINDS.get(stat.S_IFMT(found.st_mode), exclusions.OTHER_KIND) or reason:
            left_out[path] = why
        elif found.st_size > exclusions.MAX_FILE_BYTES:
            left_out[path] = exclusions.TOO_LARGE
        else:
            files[path] = found
    return files, left_out


def _content(file: str) -> bytes | None:
    try:
        # It may have become a link or a pipe since it was listed.
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            return stream.read(min(os.fstat(stream.fileno()).st_size, exclusions.MAX_FILE_BYTES))
    except OSError:
        return None


def _id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
