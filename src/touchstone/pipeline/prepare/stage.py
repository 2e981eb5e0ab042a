"""Installs the base's toolchains and dependencies, before any money is spent and any agent has run."""

import hashlib
import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from touchstone import __version__
from touchstone.config.gates import enabled_gates, is_detected, runs_code, runs_tests
from touchstone.config.schema import Target
from touchstone.core.errors import Blocked
from touchstone.core.prepared import Prepared, Tools
from touchstone.pipeline.prepare.site import InstallSite
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.installer import HEAD, Installer, InstallRequest, Provisioning, Registries, SourceFiles
from touchstone.system import debian, folders
from touchstone.system.copies import submodules
from touchstone.system.copies.contents import fetch_contents

log = logging.getLogger(__name__)
_RECORD = "prepared.json"
_Planned = Sequence[tuple[InstallRequest, Installer]]


def prepare(
    targets: Mapping[str, Target], workspace: Workspace, adapters: Provisioning, cache: Path, base: str
) -> Prepared:
    """Install into `cache`, unless it has them already. Agents and gates get copies, so they cannot change it."""
    _check_folders(targets, workspace, base)
    files = SourceFiles(workspace.mirror, base)
    missing = fetch_contents(workspace.mirror, base, adapters.origin, runs_code=runs_code(targets))
    tools = {_folder(each): adapters.tools_for(each, files) for each in targets.values()}
    prepared = Prepared(tools=tools, missing_content=missing)
    if planned := _plan(targets, files, prepared.tools, adapters):
        prepared = _installed(planned, replace(workspace, prepared=prepared), adapters.registries, cache, files)
    _check_programs(targets, prepared)
    return prepared


def _folder(target: Target) -> str:
    return os.path.normpath(target.path)


def _plan(
    targets: Mapping[str, Target], files: SourceFiles, tools: Mapping[str, Tools], adapters: Provisioning
) -> _Planned:
    """One install for each manager and folder that an enabled gate needs."""
    wanted: dict[tuple[str, str], dict[str, Target]] = {}
    for name, target in targets.items():
        gates = [gate for gate in target.validation if gate.enabled and gate.preparation == "locked-install"]
        if gates and not target.package_managers:
            cause = f"target.{name} has a gate that needs an install, but names no package manager"
            raise Blocked("policy-unsupported", f"{cause}; set its package_managers")
        for manager in target.package_managers if gates else ():
            folder = adapters.ecosystem_of(manager).folder_of(manager, _folder(target), files)
            wanted.setdefault((manager, folder), {})[name] = target.model_copy(update={"validation": gates})
    requests = [
        InstallRequest(manager, folder, users, targets, files, tools[_first_folder(users)])
        for (manager, folder), users in sorted(wanted.items())
    ]
    return [(request, adapters.ecosystem_of(request.manager).installer(request)) for request in requests]


def _first_folder(users: Mapping[str, Target]) -> str:
    return _folder(next(iter(users.values())))


def _installed(
    planned: _Planned, workspace: Workspace, registries: Registries, cache: Path, files: SourceFiles
) -> Prepared:
    store = cache / _digest(planned, workspace, registries, files)
    if (store / _RECORD).exists():
        stored = Prepared.model_validate_json((store / _RECORD).read_bytes())
        now = workspace.prepared
        if stored.commit == files.commit or not any(install.is_partial for install in stored.installs):
            return stored.model_copy(update={"tools": now.tools, "missing_content": now.missing_content})
    folders.remove(cache)
    cache.mkdir(mode=0o700)
    store.mkdir()
    with workspace.copy(files.commit, installed=False) as copy:
        downloads = copy.path.with_name("downloads")
        downloads.mkdir()
        sites = [
            InstallSite(workspace, copy, downloads, _first_folder(request.users), registries) for request, _ in planned
        ]
        # Every fetch comes first: code that has run in the copy could leave something for a fetch to run.
        for (request, installer), site in zip(planned, sites, strict=True):
            log.info("installing the dependencies of %s with %s", request.folder, request.manager)
            installer.fetch(site)
        installs = tuple(installer.build(site) for (_, installer), site in zip(planned, sites, strict=True))
        paths = tuple(copy.take_installed(store))
    installs = tuple(
        each.model_copy(update={"built_from": workspace.digest_of_sources(each, files.commit)}) for each in installs
    )
    prepared = workspace.prepared.model_copy(
        update={"installs": installs, "commit": files.commit, "store": str(store), "paths": paths}
    )
    folders.write_privately(store / _RECORD, prepared.model_dump_json().encode())
    return prepared


def _digest(planned: _Planned, workspace: Workspace, registries: Registries, files: SourceFiles) -> str:
    """A digest of all that could change the install: the inputs, gates, tools, tags, submodules and registries."""
    own = files.mirror.uncommitted
    head = own.parent if own else files.commit
    parts = [
        (
            request.manager,
            request.folder,
            request.tools,
            [
                (target.path, gate.argv, gate.allow_scripts, gate.allow_build_hooks)
                for target in request.users.values()
                for gate in target.validation
            ],
            [(path, head if path == HEAD else files.paths.get(path)) for path in sorted(installer.inputs())],
        )
        for request, installer in planned
    ]
    mirror, commit = files.mirror, files.commit
    beside = mirror.tags(commit), submodules.recorded(mirror, commit), bool(workspace.prepared.missing_content)
    everything = (__version__, parts, beside, registries.addresses(), str(workspace.sandbox.work))
    return hashlib.sha256(ascii(everything).encode()).hexdigest()[:16]


def _check_folders(targets: Mapping[str, Target], workspace: Workspace, base: str) -> None:
    present = workspace.mirror.folders(base) if any(target.path != "." for target in targets.values()) else set()
    for name, target in targets.items():
        if _folder(target) not in {".", *present}:
            fix = "correct it, or run `touchstone profile refresh --write`"
            raise Blocked("target-missing", f'target.{name}.path: there is no folder "{target.path}"; {fix}')


def _check_programs(targets: Mapping[str, Target], prepared: Prepared) -> None:
    """Raise if a gate's program is missing, before an audit is paid for. One in the repository is not checked."""
    installed = {file.name for file in Path(prepared.store).glob("*/*bin/*")} if prepared.store else set()
    path = os.pathsep.join(
        [*(each for tools in prepared.tools.values() for each in tools.programs), *os.get_exec_path()]
    )
    for placed in enabled_gates(targets):
        program = placed.gate.argv[0]
        is_optional = is_detected(placed.gate) and not runs_tests(placed.gate)
        is_checked = not is_optional and ("/" not in program or program.startswith("/"))
        if is_checked and program not in installed and not shutil.which(program, path=path):
            fix = f"install it, or for a container {debian.how_to_add(program)}"
            raise Blocked(
                "gate-unavailable", f'a gate of target.{placed.target} needs "{program}", which is missing; {fix}'
            )
