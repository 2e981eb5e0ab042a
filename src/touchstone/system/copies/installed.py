"""The store of what an install left in a working copy, and of the build cache."""

import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from touchstone.core import limits
from touchstone.system import folders
from touchstone.system.copies.file_states import Snapshot, walk
from touchstone.system.copies.source_times import SourceTimes

log = logging.getLogger(__name__)
TOOLS, CACHE = "tools", "cache"


class InstalledFiles:
    """An added path is kept under its number in the list of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._times, self._rewritten = folder / "source-times.json", folder / "rewritten"

    def keep_added(self, root: Path, paths: Sequence[str], tools: Path) -> None:
        tools.rename(self.folder / TOOLS)
        for number, path in enumerate(paths):
            (root / path).rename(self.folder / str(number))

    def keep_rewritten(self, snapshot: Snapshot, paths: Sequence[str]) -> None:
        """Keeps tracked files as the install left them, each for a copy in which it starts out the same."""
        for path in paths:
            kept = self._rewritten / snapshot.digests[path].hex() / path
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(snapshot.root / path, kept)

    def rewritten(self, snapshot: Snapshot) -> Iterator[tuple[str, Path]]:
        """Each tracked path that the install rewrote, with the file that it became."""
        for version in self._rewritten.glob("*"):
            for path, _ in walk(version, lambda _: True):
                if snapshot.is_regular(path) and snapshot.digests[path].hex() == version.name:
                    yield path, version / path

    def times(self) -> SourceTimes:
        with suppress(OSError, ValidationError):
            return SourceTimes.model_validate_json(self._times.read_bytes())
        return SourceTimes()

    def keep_cache(self, cache: Path, snapshot: Snapshot, folder_times: Mapping[str, int]) -> None:
        """Moves the build cache into the store, unless it is too large. The store must have none."""
        folders.write_privately(self._times, SourceTimes.of(snapshot, folder_times).model_dump_json().encode())
        if cache.is_symlink() or not cache.is_dir():
            return
        if (size := _size(cache)) is None or size > limits.BUILD_CACHE_BYTES:
            fault = "cannot be read" if size is None else f"is over {limits.BUILD_CACHE_BYTES // limits.MIB:,} MiB"
            log.info("the build cache %s, so it starts again empty", fault)
        else:
            cache.rename(self.folder / CACHE)


def _size(folder: Path) -> int | None:
    """None if it could not be copied."""
    total = 0
    for path, state in walk(folder, lambda _: True):
        if not os.access(f"{folder}/{path}", os.R_OK, follow_symlinks=False):
            return None
        total += state.size
    return total
