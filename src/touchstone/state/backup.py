"""A state folder as one zip file, without its logs and whatever can be made again."""

import io
import os
import re
import shlex
import tempfile
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from touchstone.core.errors import TouchstoneError
from touchstone.state.database import open_database
from touchstone.state.folder import StateFolder
from touchstone.state.schedule import Hold, ScheduleStore
from touchstone.system import clock, folders

SEALED_AS = "backup"
_DATABASE, _OWNER = "state.sqlite", "repository"
_KEPT_NAME = re.compile(r"[0-9a-f]+\.(?:patch|json)")


class _Entry(NamedTuple):
    content: bytes
    modified: float


def make_backup(state: StateFolder, repository: str) -> bytes:
    """The zip file's content. It is consistent during a run, as files are written before the database names them."""
    with state.open(repository, create=False) as database:
        if not state.database.exists():
            message = "nothing has run here yet, so there is no state"
            raise TouchstoneError("state-missing", message, path=str(state.path))
        snapshot = database.snapshot()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(_OWNER, repository)
        archive.writestr(_DATABASE, snapshot)
        for file in (*state.patches.glob("*.patch"), *state.candidates.glob("*.json"), state.pause_file):
            with suppress(FileNotFoundError):
                archive.write(file, file.name)
    return content.getvalue()


def restore_backup(
    state: StateFolder, repository: str, content: bytes, pauses: Mapping[str, Hold] | None = None
) -> Path | None:
    """Replace the state, and give the folder to which the old files were moved. The caller holds the lock."""
    entries = _unpack(content)
    if not is_same_name(owner := entries[_OWNER].content.decode(errors="replace"), repository):
        fix = f"if the repository was renamed, add --renamed-from {shlex.quote(owner)}"
        raise TouchstoneError("backup-foreign", f"this is a backup of {owner}, not of {repository}; {fix}")
    files = {place: entry for name, entry in entries.items() if (place := _place_of(name, state))}
    return _replace(state, entries[_DATABASE].content, files, pauses or {})


def start_empty(state: StateFolder, pauses: Mapping[str, Hold]) -> Path | None:
    """As `restore_backup`, with a database that holds only `pauses`."""
    return _replace(state, None, {}, pauses)


def is_same_name(one: str, other: str) -> bool:
    """A forge ignores letter case, and a folder's name may have its accents saved in either form."""
    return unicodedata.normalize("NFC", one).casefold() == unicodedata.normalize("NFC", other).casefold()


def _unpack(content: bytes) -> dict[str, _Entry]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {
                name: _Entry(archive.read(name), time.mktime((*archive.getinfo(name).date_time, 0, 0, -1)))
                for name in {_OWNER, _DATABASE, *archive.namelist()}
            }
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError):
        raise _damaged() from None


def _place_of(name: str, state: StateFolder) -> Path | None:
    if _KEPT_NAME.fullmatch(name):
        return (state.patches if name.endswith(".patch") else state.candidates) / name
    return state.pause_file if name == state.pause_file.name else None


def _replace(
    state: StateFolder, database: bytes | None, files: Mapping[Path, _Entry], pauses: Mapping[str, Hold]
) -> Path | None:
    """The database goes in last, so that it never lists a candidate that is not there."""
    with tempfile.TemporaryDirectory(dir=state.path, prefix=f".{_DATABASE}.") as scratch:
        incoming = Path(scratch, _DATABASE)
        folders.write_privately(incoming, database or b"")
        _prepare(incoming, pauses, expected=database is not None)
        changed = [file for file, entry in files.items() if not file.exists() or file.read_bytes() != entry.content]
        replaced = _set_aside(state, [file for file in (state.database, *changed) if file.exists()])
        for file in changed:
            file.parent.mkdir(mode=0o700, exist_ok=True)
            folders.write_privately(file, files[file].content)
            # The oldest are the first to be removed.
            modified = min(files[file].modified, time.time())
            os.utime(file, (modified, modified))
        # SQLite would apply an old journal to the restored database.
        for journal in state.path.glob(f"{_DATABASE}-*"):
            journal.unlink()
        incoming.replace(state.database)
    return replaced


def _prepare(file: Path, pauses: Mapping[str, Hold], *, expected: bool) -> None:
    try:
        with open_database(file, expected=expected) as database:
            database.snapshot()
            for subject, pause in pauses.items():
                ScheduleStore(database).place_hold(subject, pause)
    except TouchstoneError as error:
        raise (_damaged() if error.code == "state-damaged" else TouchstoneError(error.code, error.args[0])) from None


def _damaged() -> TouchstoneError:
    return TouchstoneError("backup-damaged", "this is not a whole backup from `touchstone backup`; use another")


def _set_aside(state: StateFolder, files: list[Path]) -> Path | None:
    if not files:
        return None
    folder = Path(tempfile.mkdtemp(dir=state.path, prefix=f"replaced-{clock.now():%Y%m%d}-"))
    for file in (*files, *state.path.glob(f"{_DATABASE}-*")):
        (folder / file.name).hardlink_to(file)
    return folder
