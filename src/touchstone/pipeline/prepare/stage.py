"""Installs the base's locked dependencies, before any money is spent and any agent has run."""

import logging
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from touchstone.config.loop import enabled_gates
from touchstone.config.schema import Target
from touchstone.core import limits
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.run_state import Install, Prepared
from touchstone.pipeline.prepare.installs import digest_of, plan_installs
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.sandbox import Command, Role
from touchstone.system import debian, folders, process

log = logging.getLogger(__name__)
_RECORD = "prepared.json"
MIRRORS = ("PIP_INDEX_URL", "PIP_CERT", "UV_DEFAULT_INDEX", "npm_config_registry", "NPM_CONFIG_REGISTRY", "GOPROXY")


def prepare(targets: Mapping[str, Target], workspace: Workspace, cache: Path, base: str) -> Prepared | None:
    """Install into `cache`, unless it has them already. Agents and gates get copies, so they cannot change it."""
    _check_folders(targets, workspace, base)
    installs = plan_installs(targets, workspace.mirror, base)
    prepared = _installed(installs, workspace, cache, base) if installs else None
    _check_programs(targets, prepared)
    return prepared


def _installed(installs: Sequence[Install], workspace: Workspace, cache: Path, base: str) -> Prepared:
    store = cache / digest_of(installs, workspace.mirror, base, workspace.sandbox.work)
    if (store / _RECORD).exists():
        return Prepared.model_validate_json((store / _RECORD).read_bytes())
    folders.remove(cache)
    cache.mkdir(mode=0o700)
    store.mkdir()
    empty = Prepared(installs=tuple(installs), store=str(store), paths=())
    prepared = empty.model_copy(
        update={"paths": tuple(_install(installs, replace(workspace, prepared=empty), base, store))}
    )
    folders.write_privately(store / _RECORD, prepared.model_dump_json().encode())
    return prepared


def _check_folders(targets: Mapping[str, Target], workspace: Workspace, base: str) -> None:
    present = workspace.mirror.folders(base) if any(target.path != "." for target in targets.values()) else set()
    for name, target in targets.items():
        if os.path.normpath(target.path) not in {".", *present}:
            fix = "correct it, or run `touchstone profile refresh --write`"
            raise Blocked("target-missing", f'target.{name}.path: there is no folder "{target.path}"; {fix}')


def _check_programs(targets: Mapping[str, Target], prepared: Prepared | None) -> None:
    """Raise if a gate's program is missing, before an audit is paid for. One in the repository is not checked."""
    installed = {file.name for file in Path(prepared.store).glob("*/*bin/*")} if prepared else set()
    for placed in enabled_gates(targets):
        program = placed.gate.argv[0]
        if ("/" not in program or program.startswith("/")) and program not in installed and not shutil.which(program):
            fix = f"install it, or for a container {debian.how_to_add(program)}"
            raise Blocked(
                "gate-unavailable", f'a gate of target.{placed.target} needs "{program}", which is missing; {fix}'
            )


def _install(installs: Sequence[Install], workspace: Workspace, base: str, store: Path) -> list[str]:
    # An address with a password in it is a credential, which an installer does not get.
    mirrors = {name: value for name, value in process.inherited(*MIRRORS).items() if "@" not in value}
    with workspace.copy(base, installed=False) as copy:
        for install in installs:
            log.info("installing the locked dependencies of %s with %s", install.folder, install.manager)
            with workspace.session(copy, Role.INSTALLER, folder=install.folder) as session:
                for argv in install.commands:
                    done = session.run(
                        Command(argv, limits.INSTALL_SECONDS, install.folder, mirrors | install.variables)
                    )
                    if not done.ok:
                        cause = "it ran out of time" if done.timed_out else done.output[-2_000:]
                        raise TouchstoneError("install-failed", f"`{shlex.join(argv)}` in {install.folder}:\n{cause}")
        return copy.take_installed(store)
