"""Keeps what was read from files, in a private folder of bounded size. Anything missing or damaged is read again."""

import json
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from touchstone import __version__
from touchstone.core import limits
from touchstone.system import folders

# Raise the number when the rules, the patterns or the stored form change.
_FORMAT = f"2-{__version__}"
_MAX_BYTES = 256 * limits.MIB
_MAX_ENTRIES = 300


@dataclass(frozen=True)
class Cache:
    """Entries are replaced whole, so processes may share the folder without a lock."""

    folder: Path

    def get(self, name: str) -> dict[str, Any]:
        file = self._file(name)
        try:
            # zlib is used for its checksum, which finds damage. Compressing would slow each rescan.
            entry: dict[str, Any] = json.loads(zlib.decompress(file.read_bytes()))
        except (OSError, ValueError, zlib.error):
            return {}
        with suppress(OSError):
            os.utime(file)
        return entry

    def put(self, name: str, entry: object) -> None:
        """Does nothing if the folder cannot be written, as the answer does not depend on it."""
        with suppress(OSError):
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            folders.write_privately(self._file(name), zlib.compress(json.dumps(entry).encode(), 0))
            self._trim()

    def remove(self, name: str) -> None:
        with suppress(OSError):
            self._file(name).unlink()

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}-{_FORMAT}"

    def _trim(self) -> None:
        found = sorted(((file.lstat(), file) for file in self.folder.iterdir()), key=lambda each: -each[0].st_mtime)
        total = 0
        for place, (details, file) in enumerate(found):
            total += details.st_size
            if total > _MAX_BYTES or place >= _MAX_ENTRIES:
                file.unlink(missing_ok=True)
