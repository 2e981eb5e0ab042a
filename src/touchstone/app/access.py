"""Hands each stage the credentials and the sandbox that the stage table allows it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from touchstone.app.repository import Repository
from touchstone.config.schema import EngineSettings
from touchstone.context.harness.resolve import Harness
from touchstone.coordination.git_lease import Lease
from touchstone.core.errors import TouchstoneError
from touchstone.core.run_state import Prepared
from touchstone.core.slots import Slot
from touchstone.engines.registry import make_engine
from touchstone.pipeline.stages import Power, Stage, require
from touchstone.pipeline.workspace import Workspace, open_sandbox
from touchstone.ports.engine import Engine
from touchstone.ports.forge import Adapter
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import read_secret


class Access:
    def __init__(self, repository: Repository, loop: str) -> None:
        self._repository, self._loop = repository, loop
        # Reading a key is what keeps it out of patches and logs, whichever engine it belongs to.
        for engine in repository.settings.engine.members.values():
            if engine.key_variable:
                read_secret(engine.key_variable)

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.create(self._repository.state.mirror)

    def has_forge_token(self) -> bool:
        try:
            _ = self._forge
        except TouchstoneError as error:
            if error.code != "forge-token-missing":
                raise
            return False
        return True

    def lease(self, slot: Slot | None) -> Lease:
        """The lease belongs to the runner, and to no stage."""
        return Lease(self._forge, self.mirror, self._repository.state.runner_id(), self._loop, slot)

    def forge(self, stage: Stage, power: Power) -> Adapter:
        require(stage, power)
        return self._forge

    def engine(self, stage: Stage, settings: EngineSettings) -> Engine:
        require(stage, Power.CALL_MODEL)
        return make_engine(settings)

    def workspace(self, stage: Stage) -> Workspace:
        require(stage, Power.RUN_CODE)
        return self._workspace

    def furnish(self, prepared: Prepared | None, harness: Harness | None) -> None:
        """Later stages' copies get these."""
        rules = Path(harness.folder) if harness and harness.folder else None
        self._workspace = replace(self._workspace, prepared=prepared, rules=rules)

    @cached_property
    def _forge(self) -> Adapter:
        return self._repository.forge()

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.mirror, open_sandbox(self._repository, self._repository.settings.engine_of(self._loop)))
