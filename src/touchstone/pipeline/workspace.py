"""Makes working copies from the mirror, and sandbox sessions in which untrusted code runs on them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.run_state import Prepared
from touchstone.pipeline.prepare.managers import environment_for
from touchstone.ports.sandbox import Role, Sandbox, SandboxSession, Supplies
from touchstone.system.copies.working_copy import WorkingCopy, working_copy
from touchstone.system.mirror import Mirror


@dataclass(frozen=True)
class Workspace:
    """`prepared` are the installed dependencies, and `rules` is a harness's folder that every session may read."""

    mirror: Mirror
    sandbox: Sandbox
    prepared: Prepared | None = None
    rules: Path | None = None

    @contextmanager
    def copy(self, base: str, tree: str | None = None, *, installed: bool = True) -> Iterator[WorkingCopy]:
        with working_copy(self.mirror, self.sandbox.work, base, tree) as copy:
            if installed and self.prepared:
                copy.add_installed(Path(self.prepared.store), self.prepared.paths)
            yield copy

    def session(
        self, copy: WorkingCopy, role: Role, *, folder: str = ".", writable: bool = True
    ) -> AbstractContextManager[SandboxSession]:
        """The dependencies that were installed for `folder` come first on PATH."""
        installs = self.prepared.installs if self.prepared else ()
        readable = [self.mirror.folder / "objects", *filter(None, [self.rules])]
        supplies = Supplies(environment_for(installs, copy, folder, online=role.online), readable, [copy.tools])
        return self.sandbox.session(copy.path, role, writable=writable, supplies=supplies)
