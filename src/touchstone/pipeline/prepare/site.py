"""The working copy in which installers run their steps, each in the sandbox that suits it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.core.prepared import Step
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.sandbox import Command, Role, Supplies
from touchstone.system import process
from touchstone.system.copies.working_copy import WorkingCopy
from touchstone.system.process import Completed

MIRRORS = ("PIP_INDEX_URL", "PIP_CERT", "UV_DEFAULT_INDEX", "npm_config_registry", "NPM_CONFIG_REGISTRY", "GOPROXY")
_SHOWN_CHARACTERS = 2_000


@dataclass(frozen=True)
class InstallSite:
    """`target` is the folder of the target whose toolchains the steps get."""

    workspace: Workspace
    copy: WorkingCopy
    downloads: Path
    target: str

    @property
    def repo(self) -> Path:
        return self.copy.path

    @property
    def store(self) -> Path:
        return self.copy.tools

    @property
    def cache(self) -> Path:
        return self.copy.cache

    def fetch(self, step: Step, *, check: bool = True, readable: Sequence[Path] = ()) -> Completed:
        # An address with a password in it is a credential, which an installer does not get.
        mirrors = {name: value for name, value in process.inherited(*MIRRORS).items() if "@" not in value}
        return self._run(step, Role.INSTALLER, None, mirrors, readable, check=check)

    def run_apart(self, step: Step, folder: Path, *, check: bool = True, readable: Sequence[Path] = ()) -> Completed:
        return self._run(step, Role.GATE, folder, {}, [*readable, self.downloads, self.store], check=check)

    def run(self, step: Step, *, check: bool = True, readable: Sequence[Path] = ()) -> Completed:
        return self._run(step, Role.GATE, None, {}, readable, check=check)

    def _run(
        self,
        step: Step,
        role: Role,
        only: Path | None,
        env: Mapping[str, str],
        readable: Sequence[Path],
        *,
        check: bool,
    ) -> Completed:
        usual = self.workspace.supplies(self.copy, self.target)
        supplies = Supplies(usual.env, usual.readable, [only] if only else [*usual.writable, self.downloads])
        command = Command(step.argv, limits.INSTALL_SECONDS, step.cwd, {**env, **step.env}, readable=readable)
        with self.workspace.sandbox.session(self.repo, role, writable=not only, supplies=supplies) as session:
            done = session.run(command)
        if check and not done.ok:
            cause = "it ran out of time" if done.timed_out else done.output[-_SHOWN_CHARACTERS:]
            raise TouchstoneError("install-failed", f"`{shlex.join(step.argv)}` in {step.cwd}:\n{cause}")
        return done
