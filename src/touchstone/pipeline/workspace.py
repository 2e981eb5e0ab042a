"""Where untrusted code meets the repository: copies from the mirror, in sessions of the sandbox."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from touchstone.app.repository import Repository
from touchstone.config.files import expand_home
from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.run_state import Prepared
from touchstone.pipeline.prepare.managers import environment_for
from touchstone.ports.sandbox import Role, SandboxSession, Supplies
from touchstone.sandbox.choose import probed_sandbox
from touchstone.sandbox.host import Reach
from touchstone.sandbox.launch import Unconfined
from touchstone.sandbox.sessions import Sandbox
from touchstone.system import secrets
from touchstone.system.copies.working_copy import WorkingCopy, working_copy
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    """`rules` is a folder that every session may read."""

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


def open_sandbox(repository: Repository, engine: EngineSettings) -> Sandbox:
    if ssh := repository.settings.execution.remote:
        cause = f"this would run the repository's code here, and not on {ssh.host}"
        raise Blocked("policy-unsupported", f"{cause}; to allow that, run it with TOUCHSTONE_TARGET=local")
    state, settings = repository.state, repository.settings.sandbox
    if settings.mode == "none":
        return Sandbox(Unconfined(), state.work, settings.max_disk_mib)
    beside = Path(repository.config.files.describe("."))
    extra = [(beside / expand_home(path)).resolve() for path in settings.readable_paths]
    private = [Path.home().resolve(), state.path, *filter(None, [repository.checkout]), *secrets.places()]
    try:
        return probed_sandbox(state.work, Reach(extra, private), settings.max_disk_mib)
    except Postponed:
        if engine.name != "command" or repository.forge_settings.provider != "local":
            raise
        log.info("no isolation here; going on, as this run has no model and holds no credential")
        return Sandbox(Unconfined(), state.work, settings.max_disk_mib)
