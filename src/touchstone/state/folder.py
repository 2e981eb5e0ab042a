"""The layout of a repository's state folder, and its lock."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.errors import Blocked
from touchstone.core.report import REPORT_FILE
from touchstone.system import folders
from touchstone.system.secrets import safe_to_show

_KEPT_FILES = 100
_LOG_CHARACTERS = 1_000_000


class Busy(Blocked):
    """Another runner is using this state folder."""


@dataclass(frozen=True)
class StateFolder:
    path: Path
    runner: str | None = None
    """The name of a runner that outlives its folders."""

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
    def templates(self) -> Path:
        return self.path / "compiled-templates"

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
    def health(self) -> Path:
        return self.path / "health.json"

    @property
    def pause_file(self) -> Path:
        return self.path / "PAUSED"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel frees the lock when its holder dies, so whatever is half done in here is abandoned."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle = os.open(self.path / "runner.lock", os.O_CREAT | os.O_RDWR, 0o600)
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
            folders.write_privately(file, secrets.token_hex(8).encode())
        return file.read_text()

    def keep_patch(self, finding: str, patch: bytes) -> Path:
        return self._keep(self.patches, finding, ".patch", patch)

    def keep_candidate(self, name: str, content: bytes) -> None:
        self._keep(self.candidates, name, ".json", content)

    def keep_log(self, name: str, text: str) -> Path:
        return self._keep(self.path / "run-logs", name, ".log", safe_to_show(text)[-_LOG_CHARACTERS:].encode())

    def _keep(self, folder: Path, stem: str, suffix: str, content: bytes) -> Path:
        folder.mkdir(mode=0o700, exist_ok=True)
        older = sorted(folder.glob(f"*{suffix}"), key=lambda file: file.stat().st_mtime_ns, reverse=True)
        for file in older[_KEPT_FILES - 1 :]:
            file.unlink()
        folders.write_privately(folder / f"{stem}{suffix}", content)
        return folder / f"{stem}{suffix}"

    def _clear_abandoned(self) -> None:
        self.work.mkdir(mode=0o711, exist_ok=True)
        # The state folder may be one that the user also keeps things in, so only our own names go.
        ours = ("work/copy-*", "work/cell-*", "work/probe-*", "mirror.new", "mirror.git/tmp_index*")
        for pattern in (*ours, "mirror.git/*.lock", "mirror.git/refs/**/*.lock"):
            for leftover in list(self.path.glob(pattern)):
                folders.remove(leftover)
