"""Makes sessions under one confinement."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from touchstone.core import limits
from touchstone.ports.sandbox import Confinement, Role, SandboxSession, Supplies
from touchstone.system import folders

_NONE = Supplies()
# A read-only copy belongs to the runner, and git distrusts another user's repository.
_GIT_CONFIG = "[safe]\ndirectory = *\n[user]\nname = Touchstone\nemail = touchstone@noreply.invalid\n"


@dataclass(frozen=True)
class ConfinedSandbox:
    confinement: Confinement
    work: Path
    max_disk_mib: int = limits.DISK_MIB

    @property
    def is_independent(self) -> bool:
        return self.confinement.ends_everything

    @contextmanager
    def session(
        self, repo: Path, role: Role, *, writable: bool = True, supplies: Supplies = _NONE
    ) -> Iterator[SandboxSession]:
        with folders.scratch(self.work, "cell") as folder:
            session = SandboxSession(self.confinement, role, repo, folder, writable, supplies, self.max_disk_mib)
            for private in (session.home, session.tmp, session.out):
                private.mkdir(mode=0o700)
            (session.home / ".gitconfig").write_text(_GIT_CONFIG)
            yield session
