"""The working copy in which installers run their steps, each in the sandbox that suits it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.core.prepared import Step
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.installer import Registries
from touchstone.ports.sandbox import Command, Role, Supplies
from touchstone.system.copies.working_copy import WorkingCopy
from touchstone.system.process import Completed

_WANTS_TOKEN = re.compile(r"\bE401\b|\b401 Unauthorized|Unauthorized - 401|\b401 \(Unauthorized|YN0041")
_ADD_REGISTRY = "A registry asks for a token; name its url and token_env in a [registry.NAME] table"
_SHOWN_CHARACTERS = 2_000


@dataclass(frozen=True)
class InstallSite:
    """`target` is the folder of the target whose toolchains the steps get."""

    workspace: Workspace
    copy: WorkingCopy
    downloads: Path
    target: str
    registries: Registries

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
        return self._run(step, Role.INSTALLER, None, readable, check=check)

    def run_apart(
        self, step: Step, folder: Path, *, check: bool = True, readable: Sequence[Path] = (), online: bool = False
    ) -> Completed:
        role = Role.ONLINE_GATE if online else Role.GATE
        return self._run(step, role, folder, [*readable, self.downloads, self.store], check=check)

    def run(self, step: Step, *, check: bool = True, readable: Sequence[Path] = (), online: bool = False) -> Completed:
        role = Role.ONLINE_GATE if online else Role.GATE
        return self._run(step, role, None, readable, check=check)

    def _run(
        self,
        step: Step,
        role: Role,
        only: Path | None,
        readable: Sequence[Path],
        *,
        check: bool,
    ) -> Completed:
        usual = self.workspace.supplies(self.copy, self.target)
        supplies = Supplies(usual.env, usual.readable, [only] if only else [*usual.writable, self.downloads])
        with (
            self.workspace.sandbox.session(self.repo, role, writable=not only, supplies=supplies) as session,
            self.registries.access(session.home, online=role is Role.INSTALLER) as access,
        ):
            env = {**access.variables, **step.env}
            done = session.run(Command(step.argv, limits.INSTALL_SECONDS, step.cwd, env, readable=readable))
        notes = access.check(failed=not done.ok)
        if done.ok:
            return done
        cause = "it ran out of time" if done.timed_out else done.output[-_SHOWN_CHARACTERS:]
        advice = "".join(f"\n{note}" for note in notes or ([_ADD_REGISTRY] if _WANTS_TOKEN.search(cause) else []))
        if check:
            raise TouchstoneError("install-failed", f"`{shlex.join(step.argv)}` in {step.cwd}:\n{cause}{advice}")
        return done._replace(stderr=done.stderr + advice.encode())
