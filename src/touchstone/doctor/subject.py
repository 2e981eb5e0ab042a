"""The repository that doctor checks. Checks work in a scratch folder, so they never disturb a run."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from touchstone.app.repository import connect_forge
from touchstone.app.services import open_sandbox
from touchstone.config.schema import EngineSettings, Settings
from touchstone.core.container import in_container
from touchstone.core.errors import Postponed, TouchstoneError
from touchstone.ports.sandbox import Command, Role
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.state.folder import StateFolder
from touchstone.state.repository import CONFIGURATION_REF, Repository
from touchstone.system import folders
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

_FETCH_SECONDS = 300


@dataclass(frozen=True)
class Base:
    mirror: Mirror
    commit: str


@dataclass(frozen=True)
class Subject:
    repository: Repository
    scratch: Path
    offline: bool

    @property
    def settings(self) -> Settings:
        return self.repository.settings

    @property
    def may_reach_forge(self) -> bool:
        return not self.offline or not self.repository.forge_settings.spec.hosted

    @property
    def engines(self) -> dict[str, EngineSettings]:
        """The engines that loops use, by name. With no loop, the default engine."""
        used = {loop.engine for loop in self.settings.loop.values()} or {"default"}
        of_phases = self.settings.engines_in_use()
        members = self.settings.engine.members.items()
        return {name: engine for name, engine in members if name in used or engine in of_phases}

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.create(self.scratch / "mirror.git", _FETCH_SECONDS)

    @cached_property
    def default_branch(self) -> str:
        named = self.repository.forge_settings.default_branch
        return named or self.mirror.default_branch(connect_forge(self.repository).remote())

    @cached_property
    def base(self) -> Base | None:
        """The commit that a run would start from or, if the forge cannot be reached, the checkout's HEAD."""
        fetched = Mirror(self.repository.state.mirror)
        if in_container() and (commit := fetched.resolve(CONFIGURATION_REF)):
            return Base(fetched, commit)
        if self.may_reach_forge:
            with suppress(TouchstoneError):  # The forge's check reports it.
                if found := self._fetch(connect_forge(self.repository).remote(), f"refs/heads/{self.default_branch}"):
                    return found
        return self._fetch(Remote(str(self.repository.checkout)), "HEAD") if self.repository.checkout else None

    @cached_property
    def sandbox(self) -> ConfinedSandbox:
        """The sandbox that a run would get. Raises if it fails the probe."""
        state = StateFolder(self.scratch)
        state.work.mkdir(mode=0o711, exist_ok=True)
        strictest = max(self.engines.values(), key=lambda engine: engine.spec.metered)
        return open_sandbox(replace(self.repository, state=state), strictest)

    @cached_property
    def sandbox_is_busy(self) -> bool:
        """Whether a run is using the image's sandbox. A check would run as the same user, and clear its /tmp."""
        confined = in_container() and self.settings.sandbox.mode != "none"
        return confined and any(self.repository.state.work.glob("cell-*"))

    def run_confined(self, command: Command, role: Role) -> Completed | None:
        """Runs a command in an empty folder. None if no sandbox is available, which the isolation check reports."""
        if self.sandbox_is_busy:
            return None
        try:
            sandbox = self.sandbox
        except Postponed:
            return None
        with folders.scratch(sandbox.work, "copy") as empty, sandbox.session(empty, role) as session:
            return session.run(command)

    def _fetch(self, remote: Remote, ref: str) -> Base | None:
        commit = self.mirror.fetch(remote, ref, into="refs/heads/base", depth=1)
        return Base(self.mirror, commit) if commit else None
