"""A state folder's memory as one zip file: the database and the kept patches."""

import io
import re
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.state.database import open_database
from touchstone.state.folder import StateFolder
from touchstone.system import clock, folders

SEALED_AS = "backup"
_DATABASE, _OWNER = "state.sqlite", "repository"
_PATCH_NAME = re.compile(r"[0-9a-f]+\.patch")


def make_backup(state: StateFolder, repository: str) -> bytes:
    """Consistent even while a run is writing."""
    if not state.database.exists():
        raise TouchstoneError("state-missing", "nothing has run here yet, so there is no state", path=str(state.path))
    with open_database(state.database) as database:
        snapshot = database.snapshot()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_OWNER, repository)
        archive.writestr(_DATABASE, snapshot)
        for patch in state.patches.glob("*.patch"):
            archive.writestr(patch.name, patch.read_bytes())
    return content.getvalue()


def restore_backup(state: StateFolder, repository: str, content: bytes) -> Path | None:
    """The caller holds the folder's lock. Gives the place where the replaced database was put."""
    files = _unpack(content)
    if (owner := files[_OWNER].decode(errors="replace")).casefold() != repository.casefold():
        raise TouchstoneError("backup-foreign", f"this is a backup of {owner}, not of {repository}")
    with tempfile.TemporaryDirectory(dir=state.path, prefix=".restoring") as scratch:
        incoming = Path(scratch, _DATABASE)
        folders.write_privately(incoming, files[_DATABASE])
        _check(incoming)
        _carry_pauses(state.database, incoming)
        replaced = _set_aside(state.database)
        incoming.replace(state.database)
    for name in filter(_PATCH_NAME.fullmatch, files):
        state.keep_patch(name.removesuffix(".patch"), files[name])
    return replaced


def _unpack(content: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {name: archive.read(name) for name in {_OWNER, _DATABASE, *archive.namelist()}}
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError, ValueError):
        raise _damaged() from None


def _check(file: Path) -> None:
    try:
        with open_database(file) as database:
            database.snapshot()
    except TouchstoneError as error:
        raise (_damaged() if error.code == "state-damaged" else TouchstoneError(error.code, error.args[0])) from None


def _carry_pauses(present: Path, incoming: Path) -> None:
    """People pause before they restore. A database that cannot be read has none to give."""
    with suppress(TouchstoneError), open_database(present, create=False) as old, open_database(incoming) as new:
        for pause in old.rows("SELECT * FROM holds WHERE until IS NULL"):
            new.put("holds", **pause)


def _damaged() -> TouchstoneError:
    return TouchstoneError("backup-damaged", "this is not a whole backup from `touchstone backup`; use another")


def _set_aside(database: Path) -> Path | None:
    if not database.exists():
        return None
    folder = Path(tempfile.mkdtemp(dir=database.parent, prefix=f"replaced-{clock.now():%Y%m%d}-"))
    (folder / database.name).hardlink_to(database)
    # Left behind, a journal would be played into the restored database.
    for journal in database.parent.glob(f"{database.name}-*"):
        journal.rename(folder / journal.name)
    return folder
