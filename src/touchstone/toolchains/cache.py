"""A folder of installed tools. Only the runner writes it, and sandboxed commands read it."""

import hashlib
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from touchstone.system import folders
from touchstone.toolchains.need import Need

IN_IMAGE = Path("/opt/toolchains")
_RECORD = "touchstone.json"
_UNUSED_SECONDS = 90 * 24 * 3600


# Not a `Value`, whose module would then be part of the installer in an image.
class Toolchain(BaseModel, frozen=True, defer_build=True):
    """One version of a tool, on the machine or in a cache. `programs` are paths by name."""

    tool: str
    version: str
    programs: dict[str, str]
    variables: dict[str, str] = {}
    readable: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    stands_for: tuple[str, ...] = ()
    """The ranges that it is the nearest published version to."""

    @property
    def is_whole(self) -> bool:
        return all(map(os.path.exists, (*self.programs.values(), *self.readable)))

    def serves(self, need: Need) -> bool:
        return need.wanted.holds(self.version) or not {str(need.wanted), str(need.pin)}.isdisjoint(self.stands_for)


@dataclass(frozen=True)
class Cache:
    """A tool is installed in place, as it may hold its own path, and counts once its record is there."""

    root: Path

    def folder(self, tool: str, version: str) -> Path:
        return self.root / f"{tool}-{version}"

    def installed(self, tool: str) -> Iterator[Toolchain]:
        for record in self.root.glob(f"{tool}-*/{_RECORD}"):
            with suppress(OSError, ValidationError):
                if (found := Toolchain.model_validate_json(record.read_bytes())).is_whole:
                    yield found

    def record(self, toolchain: Toolchain) -> None:
        file = self.folder(toolchain.tool, toolchain.version) / _RECORD
        folders.replace(file, toolchain.model_dump_json().encode())

    def note_use(self, toolchain: Toolchain) -> None:
        with suppress(OSError):
            os.utime(self.folder(toolchain.tool, toolchain.version) / _RECORD)

    def tidy(self) -> None:
        """Under the lock, removes what a killed install left, and the tools that nothing has used for long."""
        for folder in self.root.glob("*-[0-9]*"):
            record = folder / _RECORD
            if not record.exists() or record.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                record.unlink(missing_ok=True)
                folders.remove(folder)

    def part(self, name: str) -> Path:
        """A folder for the cache's own use, which other users may enter whatever the umask is."""
        for folder in (self.root, self.root / name):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                folder.chmod(0o755)
        return self.root / name

    def links(self, toolchain: Toolchain) -> Path:
        """A folder for PATH with the tool's programs alone, so that others in their folder do not hide the user's."""
        digest = hashlib.sha256(ascii((toolchain.version, toolchain.programs)).encode()).hexdigest()[:12]
        folder = self.root / "programs" / f"{toolchain.tool}-{digest}"
        if not folder.is_dir():
            with folders.locked(self.part("programs")):
                if not folder.is_dir():
                    _link(toolchain, folder)
        return folder


def _link(toolchain: Toolchain, folder: Path) -> None:
    unfinished = folder.with_name(".unfinished")
    folders.remove(unfinished)
    unfinished.mkdir()
    unfinished.chmod(0o755)
    for name, path in toolchain.programs.items():
        if toolchain.tool == "python" and (Path(path).parent.parent / "pyvenv.cfg").exists():
            # Started through a link, Python would not find its virtual environment.
            (unfinished / name).write_text(f'#!/bin/sh\nexec {shlex.quote(path)} "$@"\n')
            (unfinished / name).chmod(0o755)
        else:
            (unfinished / name).symlink_to(path)
    unfinished.rename(folder)
