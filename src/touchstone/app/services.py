"""Chooses the adapters for one run."""

import logging
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.app.repository import connect_forge, remember_keys, remote_to_read, remotes_beside
from touchstone.config.assigned import assigned_loop
from touchstone.config.files import expand_home
from touchstone.config.loader import Config
from touchstone.config.loop import Loop
from touchstone.config.registries import proxies_with_password
from touchstone.config.schema import EngineSettings
from touchstone.context.attachments import CommandOutput
from touchstone.context.harness.resolve import resolve_harness
from touchstone.coordination.git_lease import Lease, LeaseOnDemand
from touchstone.coordination.local_budget import LocalBudget
from touchstone.core.catalog import ECOSYSTEMS
from touchstone.core.container import hub_url, in_container
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.job import Job
from touchstone.core.lazy import LazyModule
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Admitted, Analyzing, Attempt, OpenState, Proposed, Verified
from touchstone.core.slots import Slot
from touchstone.executors.local import LocalExecutor
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.conventions.commits import Committer
from touchstone.pipeline.conventions.lease_commits import LeaseCommits
from touchstone.pipeline.recorder import RunRecorder
from touchstone.pipeline.run import advance, finish
from touchstone.pipeline.services import Services
from touchstone.pipeline.stages import Stage
from touchstone.pipeline.verify.memo import Memo
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.coordination import AdvisoryLock, CallBudget, NoFleet, NoLock
from touchstone.ports.engine import Engine
from touchstone.ports.executor import Executor
from touchstone.ports.forge import Forge, ReadOnlyForge, read_only
from touchstone.ports.installer import Ecosystem, Provisioning
from touchstone.ports.repository_map import Mapper
from touchstone.ports.source import Source
from touchstone.registries.access import BehindProxy, PrivateRegistries
from touchstone.sandbox.confinements import ReadablePaths, Unconfined
from touchstone.sandbox.probe import probed_sandbox
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.sources.flaky import FlakyTests
from touchstone.sources.issues import IssueCommenter, IssueSource
from touchstone.sources.red_ci import RedCi
from touchstone.sources.sarif.command import SarifCommand
from touchstone.sources.searches import SearchSource
from touchstone.stacks import current
from touchstone.stacks.tree import CommitTree
from touchstone.state.repository import Repository
from touchstone.state.store import Store
from touchstone.system import secrets
from touchstone.system.copies.contents import Origin
from touchstone.system.mirror import Mirror

if TYPE_CHECKING:
    from touchstone.app import hub, locks
    from touchstone.context.repository_map import commits as commit_maps
    from touchstone.coordination.hub_client import turn as hub_turns
    from touchstone.coordination.nostr import loop_lock
    from touchstone.executors.ssh import executor as ssh_executor
    from touchstone.toolchains import provider as toolchains
else:
    hub = LazyModule("touchstone.app.hub")
    locks = LazyModule("touchstone.app.locks")
    loop_lock = LazyModule("touchstone.coordination.nostr.loop_lock")
    hub_turns = LazyModule("touchstone.coordination.hub_client.turn")
    commit_maps = LazyModule("touchstone.context.repository_map.commits")
    ssh_executor = LazyModule("touchstone.executors.ssh.executor")
    toolchains = LazyModule("touchstone.toolchains.provider")

log = logging.getLogger(__name__)


def run_pipeline(store: Store, attempt: Attempt, state: OpenState, stages: Collection[Stage]) -> RunResult | OpenState:
    # A verified change is published even if its loop has since been removed.
    if not isinstance(state, Verified):
        job = state.job.in_loop(shadow=store.loop_for(state.job).settings.shadow)
        state = state.model_copy(update={"job": job})
    return advance(state, services_for(store, attempt, state), stages)


def record_failure(store: Store, attempt: Attempt, state: OpenState, error: TouchstoneError) -> RunResult:
    """Record a run that cannot take its next stage."""
    return finish(error, services_for(store, attempt, state))


def services_for(store: Store, attempt: Attempt, state: OpenState) -> Services:
    repository = store.repository
    remember_keys(repository)
    forge = cache(lambda: connect_forge(repository))
    mirror = cache(lambda: Mirror.create(repository.state.mirror))
    loop = detecting(assigned_loop(store.loop_for(state.job), store.assignments.behind(state.job)), mirror)
    shared = hub_turns.HubTurn(hub.link_of(store), store, state, attempt) if hub_url() else None
    budget, turn = LocalBudget(store, state.job, attempt, shared), shared or NoFleet()
    slot = state.publication.slot if isinstance(state, Verified) else attempt.slot
    claim = LeaseOnDemand(lambda: _lease(repository, forge(), mirror(), loop.name, slot))
    lock = _lock_for(store, state)
    return Services(
        control=RunControl(store, loop, attempt, mirror, lambda: mapper_of(repository, mirror()), claim, turn, lock),
        recorder=RunRecorder(
            store, attempt, state.into(Analyzing) if isinstance(state, Admitted | Proposed) else state
        ),
        budget=budget,
        claim=claim,
        turn=turn,
        executor=cache(lambda: open_executor(repository, loop, mirror(), budget)),
        forge_reader=lambda: read_only(forge()),
        forge_writer=forge,
        source=lambda: _source_of(state.job, store, loop, lambda: read_only(forge()), mirror()),
        source_writer=IssueCommenter(store, loop, forge),
        harness=lambda base: resolve_harness(repository, remotes_beside(repository), mirror(), base),
        lock=lock,
    )


def _lock_for(store: Store, state: OpenState) -> AdvisoryLock:
    """Only new work that may be published takes the loop's lock. Work that a person has approved needs none."""
    job, repository = state.job, store.repository
    if isinstance(state, Verified) or job.mode != "publish" or job.follow_up or job.assignment or job.saved_run:
        return NoLock()
    settings = repository.settings.loop.get(job.loop)
    if not (settings and settings.lock) or state.paused_id:
        return NoLock()
    return loop_lock.NostrLock(lambda: locks.open_locks(repository, job.loop), job.loop, settings.lock, store.ledger)


def _lease(repository: Repository, forge: Forge, mirror: Mirror, loop: str, slot: Slot | None) -> Lease:
    commits = LeaseCommits(Committer(repository.settings.git, forge, mirror), repository.forge_settings.default_branch)
    return Lease(forge, mirror, repository.state.runner_id(), loop, slot, commits)


def _source_of(job: Job, store: Store, loop: Loop, forge: Callable[[], ReadOnlyForge], mirror: Mirror) -> Source:
    source = loop.settings.source
    if job.assignment or (source and source.runs_a_tool):
        return SearchSource()
    if source is None:
        return IssueSource(store, loop, forge())
    return RedCi(store, loop, forge(), mirror) if source.kind == "ci" else FlakyTests(store, loop)


def open_executor(repository: Repository, loop: Loop, mirror: Mirror, budget: CallBudget, run: str = "") -> Executor:
    """On an SSH host, `run` is the name that the steps of one run share."""
    loop = detecting(loop, lambda: mirror)
    if ssh := repository.settings.execution.remote:
        return ssh_executor.SshExecutor(loop, ssh, mirror, budget, _origin_of(repository))
    # In a container each role is made the owner of its copy, which counts as a change to every file.
    spare = None if in_container() else repository.state.spare_sources
    workspace = cache(lambda: Workspace(mirror, open_sandbox(repository, loop.engine), spare=spare))
    providers = [CommandOutput(attachment) for attachment in loop.settings.attachment]
    state, mapper = repository.state, mapper_of(repository, mirror)
    memo = Memo(state.change_results if run else None, run)
    source = loop.settings.source
    scanner = SarifCommand(source, repository.settings.gates.env) if source and source.runs_a_tool else None
    installing = provisioning(repository)
    return LocalExecutor(loop, workspace, installing, state, make_engine, providers, budget, mapper, scanner, memo)


def mapper_of(repository: Repository, mirror: Mirror) -> Mapper:
    return commit_maps.CommitMapper(mirror, repository.state.maps)


def detecting(loop: Loop, mirror: Callable[[], Mirror]) -> Loop:
    """The loop, able to find the targets that a commit has."""
    if loop.detect:
        return loop
    return replace(loop, detect=cache(lambda commit: config_at(loop.config, mirror(), commit)))


def config_at(config: Config, mirror: Mirror, commit: str) -> Config:
    return current.with_targets_of(config, CommitTree(mirror, commit)) if current.is_detecting(config) else config


def provisioning(repository: Repository) -> Provisioning:
    tools_for = toolchains.provider_for(repository.state.path).tools_for
    registries = PrivateRegistries(repository.settings, repository.forge_settings)
    return Provisioning(_ecosystem_of, tools_for, registries, _origin_of(repository))


def _origin_of(repository: Repository) -> Origin:
    return Origin(cache(lambda: remote_to_read(repository)), repository.checkout)


def _ecosystem_of(manager: str) -> Ecosystem:
    name = next(name for name, managers in ECOSYSTEMS.items() if manager in managers)
    module: Ecosystem = pkgutil.resolve_name(f"touchstone.installers.{name}")
    return module


def open_sandbox(repository: Repository, engine: EngineSettings) -> ConfinedSandbox:
    sandbox = _sandbox(repository, engine)
    return replace(sandbox, confinement=BehindProxy(sandbox.confinement)) if proxies_with_password() else sandbox


def _sandbox(repository: Repository, engine: EngineSettings) -> ConfinedSandbox:
    if ssh := repository.settings.execution.remote:
        cause = f"this would run the repository's code here, and not on {ssh.host}"
        raise Blocked("policy-unsupported", f"{cause}; to allow that, run it with TOUCHSTONE_TARGET=local")
    state, settings = repository.state, repository.settings.sandbox
    if settings.mode == "none":
        return ConfinedSandbox(Unconfined(), state.work, settings.max_disk_mib)
    beside = Path(repository.config.files.describe("."))
    extra = [(beside / expand_home(path)).resolve() for path in settings.readable_paths]
    private = [Path.home().resolve(), state.path, *filter(None, [repository.checkout]), *secrets.places()]
    try:
        return probed_sandbox(state.work, ReadablePaths(extra, private), settings.max_disk_mib)
    except Postponed:
        if engine.spec.metered or repository.forge_settings.spec.hosted:
            raise
        log.info("no isolation here; going on, as this run has no model and holds no credential")
        return ConfinedSandbox(Unconfined(), state.work, settings.max_disk_mib)


def make_engine(settings: EngineSettings) -> Engine:
    """Fails at once when the engine's key or program is missing, before any money is spent."""
    adapter: Callable[[EngineSettings], Engine] = pkgutil.resolve_name(settings.spec.factory)
    return adapter(settings)
