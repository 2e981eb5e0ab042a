"""The layout of a repository's state folder, and its lock."""

import fcntl
import os
import secrets
import shlex
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from pydantic import BaseModel, ValidationError

from touchstone.core.container import LOCK_FILE, SETBACKS_FILE
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.reporting.report import REPORT_FILE
from touchstone.state.database import Database, open_database
from touchstone.system import folders
from touchstone.system.git import committed_slugs, first_commit
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

OWNER_FILE = "owner.json"
KEPT_FILES = 100
_LOG_CHARACTERS = 1_000_000
_READ_BY_CONFINED_COMMANDS = ("mirror.git", "work", "harness-snapshots")
_MADE_AFTER_THE_DATABASE = (OWNER_FILE, "runner-id", "kept-candidates", "kept-patches", "run-logs")
_OTHER_ENTRIES = (
    *("*state.sqlite*", f"*{REPORT_FILE}*", "*health.json*", "supervisor*.json*", LOCK_FILE, "PAUSED"),
    *("installed-dependencies", "compiled-templates", "forge-cache", "mirror.new", "replaced-*", "lost+found"),
    *(f"*{SETBACKS_FILE}*", "*base-gates.json*", "*validated*", "toolchains", "repository-maps"),
    *("*change-results.json*", "*test-rates.json*", "*spare-sources*"),
)


class Busy(Blocked):
    """Another runner is using this state folder."""


@dataclass(frozen=True)
class StateFolder:
    path: Path
    runner: str | None = None
    """A fixed name, for a runner that gets a new state folder each time."""
    named_after: tuple[str, Path] | None = None
    """For a default folder, its repository's name and checkout."""

    @property
    def database(self) -> Path:
        return self.path / "state.sqlite"

    @property
    def mirror(self) -> Path:
        return self.path / "mirror.git"

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def installed(self) -> Path:
        return self.path / "installed-dependencies"

    @property
    def spare_sources(self) -> Path:
        return self.path / "spare-sources"

    @property
    def base_gates(self) -> Path:
        return self.path / "base-gates.json"

    @property
    def change_results(self) -> Path:
        return self.path / "change-results.json"

    @property
    def templates(self) -> Path:
        return self.path / "compiled-templates"

    @property
    def maps(self) -> Path:
        return self.path / "repository-maps"

    @property
    def patches(self) -> Path:
        return self.path / "kept-patches"

    @property
    def candidates(self) -> Path:
        return self.path / "kept-candidates"

    @property
    def report(self) -> Path:
        return self.path / REPORT_FILE

    @property
    def setbacks(self) -> Path:
        return self.path / SETBACKS_FILE

    @property
    def health(self) -> Path:
        return self.path / "health.json"

    @property
    def pause_file(self) -> Path:
        return self.path / "PAUSED"

    @property
    def was_used(self) -> bool:
        """Whether it has had a database, whatever has become of that."""
        return any((self.path / name).exists() for name in _MADE_AFTER_THE_DATABASE) or bool(owner_of(self.path))

    def make(self) -> None:
        """Make the folder if need be, and keep other users out of our entries in it."""
        self._check_not_renamed()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        ours = (*_READ_BY_CONFINED_COMMANDS, *_MADE_AFTER_THE_DATABASE, *_OTHER_ENTRIES)
        is_shared = bool(self.path.stat().st_mode & stat.S_ISVTX) or not all(
            any(fnmatchcase(entry.name, pattern) for pattern in ours) for entry in self.path.iterdir()
        )
        # A folder with the user's own files keeps its mode, as does a pod's volume, which is root's.
        for name in (*_READ_BY_CONFINED_COMMANDS, *([] if is_shared else ["."])):
            _set_mode(self.path / name, folders.private_mode())
        _set_mode(self.database, 0o600)

    @contextmanager
    def open(self, repository: str, *, create: bool = True) -> Iterator[Database]:
        """Without `create`, a new folder reads as an empty database, and nothing is made."""
        if create:
            self.make()
        else:
            self._check_not_renamed()
        with open_database(self.database, create=create, expected=self.was_used) as database:
            if create:
                record_owner(self.path, repository, self.named_after[1] if self.named_after else None)
            yield database

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's lock, and remove what a killed run left. The kernel frees the lock when its holder dies."""
        self.make()
        handle = os.open(self.path / LOCK_FILE, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy("already-running", f"another run is using {self.path}; wait for it to end") from None
            self._clear_abandoned()
            yield
        finally:
            os.close(handle)

    def runner_id(self) -> str:
        """Names this folder's runner to other hosts. It stays out of backups, which may be restored anywhere."""
        if self.runner:
            return self.runner
        file = self.path / "runner-id"
        if not file.exists():
            # Commands that do not hold the runner's lock ask too, and all must get the same name.
            with folders.locked(self.path):
                if not file.exists():
                    folders.write_privately(file, secrets.token_hex(8).encode())
        return file.read_text()

    def keep_patch(self, finding: str, patch: bytes) -> Path:
        return self._keep(self.patches, finding, ".patch", patch)

    def keep_candidate(self, name: str, content: bytes) -> None:
        self.candidates.mkdir(mode=0o700, exist_ok=True)
        folders.write_privately(self.candidates / f"{name}.json", content)

    def keep_log(self, name: str, text: str) -> Path:
        return self._keep(self.path / "run-logs", name, ".log", safe_to_show(text)[-_LOG_CHARACTERS:].encode())

    def _keep(self, folder: Path, stem: str, suffix: str, content: bytes) -> Path:
        folder.mkdir(mode=0o700, exist_ok=True)
        kept = folder / f"{stem}{suffix}"
        for file in newest_first(each for each in folder.glob(f"*{suffix}") if each != kept)[KEPT_FILES - 1 :]:
            file.unlink()
        folders.write_privately(kept, content)
        return kept

    def _check_not_renamed(self) -> None:
        if self.named_after and not self.path.exists():
            refuse_if_renamed(self.path, *self.named_after)

    def _clear_abandoned(self) -> None:
        self.work.mkdir(mode=0o700, exist_ok=True)
        _set_mode(self.work, folders.private_mode())
        # The state folder may be one that the user also keeps things in, so only our own names go.
        ours = (*(f"work/{name}" for name in folders.IN_WORK), "mirror.new", "mirror.git/tmp_index*")
        for pattern in (*ours, "mirror.git/*.lock", "mirror.git/refs/**/*.lock"):
            for leftover in list(self.path.glob(pattern)):
                folders.remove(leftover)


def newest_first(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(FileNotFoundError):
        found = path.stat()
        if found.st_mode & 0o777 != mode and found.st_uid == os.geteuid():
            path.chmod(mode)


class Owner(BaseModel):
    """`checkout` is a URI, as a path need not be text. Only default folders record it and `first_commit`."""

    repository: str
    checkout: str | None = None
    first_commit: str | None = None


def owner_of(folder: Path) -> Owner | None:
    """None if the folder has never had a database. One from 0.1.0 names its repository only in its report."""
    for name in (OWNER_FILE, REPORT_FILE):
        with suppress(OSError, ValidationError):
            return Owner.model_validate_json((folder / name).read_bytes())
    return None


def record_owner(folder: Path, repository: str, checkout: Path | None) -> None:
    file, uri = folder / OWNER_FILE, checkout.as_uri() if checkout else None
    known = owner_of(folder) if file.exists() else None
    if not known or (known.repository, known.checkout) != (repository, uri):
        owner = Owner(repository=repository, checkout=uri, first_commit=first_commit(checkout) if checkout else None)
        folders.write_privately(file, owner.model_dump_json().encode())


def refuse_if_renamed(folder: Path, repository: str, checkout: Path) -> None:
    """Call it before `folder` is made. Only a person can tell a rename from a fork, which must not share the state."""
    if earlier := list(_earlier_folders(folder.parent, checkout)):
        new = shlex.quote(str(folder))
        moves = " or ".join(f"`mv {shlex.quote(str(old))} {new}` if it was {name}" for old, name in earlier)
        message = (
            f"{repository} has no state yet, but it may have been renamed or moved. To keep its pauses, spending and "
            f"history, run {moves}. If it is another repository, such as a fork, run `mkdir {new}`"
        )
        raise TouchstoneError("state-elsewhere", message)


def _earlier_folders(parent: Path, checkout: Path) -> Iterator[tuple[Path, str]]:
    start, slugs = cache(lambda: first_commit(checkout)), cache(lambda: committed_slugs(checkout))
    for folder in sorted(parent.glob("*-*")):
        if (owner := owner_of(folder)) is None:
            continue
        if owner.repository.lower() in slugs() or (
            not _has_another_checkout(owner, checkout) and _starts_at(start(), owner, folder)
        ):
            yield folder, owner.repository


def _has_another_checkout(owner: Owner, checkout: Path) -> bool:
    theirs = Path(os.fsdecode(unquote_to_bytes(urlsplit(owner.checkout).path))) if owner.checkout else None
    return theirs is not None and theirs.exists() and not theirs.samefile(checkout)


def _starts_at(commit: str | None, owner: Owner, folder: Path) -> bool:
    # A shallow checkout starts later than the history does, so the mirror is asked too.
    return commit is not None and (
        commit == owner.first_commit or Mirror(folder / "mirror.git").resolve(commit) is not None
    )
