"""Where untrusted code meets the repository: copies from the mirror, in cells of the sandbox."""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.files import expand_home
from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Postponed
from touchstone.pipeline.repository import Repository
from touchstone.sandbox.choose import probed_sandbox
from touchstone.sandbox.host import Reach
from touchstone.sandbox.launch import Unconfined
from touchstone.sandbox.sandbox import Sandbox
from touchstone.system.mirror import Mirror
from touchstone.system.working_copy import WorkingCopy, working_copy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workbench:
    mirror: Mirror
    sandbox: Sandbox

    def copy(self, base: str, tree: str | None = None) -> AbstractContextManager[WorkingCopy]:
        return working_copy(self.mirror, self.sandbox.work, base, tree)


def open_sandbox(repository: Repository, engine: EngineSettings) -> Sandbox:
    state, settings = repository.state, repository.settings.sandbox
    if settings.mode == "none":
        return Sandbox(Unconfined(), state.work)
    beside = Path(repository.config.files.describe("."))
    extra = [(beside / expand_home(path)).resolve() for path in settings.readable_paths]
    private = [Path.home().resolve(), state.path, *filter(None, [repository.checkout])]
    try:
        return probed_sandbox(state.work, Reach([state.mirror / "objects", *extra], private))
    except Postponed:
        if engine.name != "command" or repository.forge_settings.provider != "local":
            raise
        log.info("no isolation here; going on, as this run has no model and holds no credential")
        return Sandbox(Unconfined(), state.work)
