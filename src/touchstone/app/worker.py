"""Opens a repository's worker. The stages and their adapters are imported only once there is a job."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from touchstone.app.repository import connect_forge, remember_keys
from touchstone.config.loop import Loop
from touchstone.core.container import hub_url
from touchstone.core.errors import TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Attempt, OpenState
from touchstone.pipeline.stages import Stage
from touchstone.ports.coordination import NoCalls
from touchstone.ports.executor import Executor
from touchstone.ports.forge import Forge
from touchstone.ports.probes import Probe
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.state.store import Store, open_store
from touchstone.system.mirror import Mirror
from touchstone.worker.worker import Worker, locked_store

if TYPE_CHECKING:
    from touchstone.app import hub, services
else:
    hub = LazyModule("touchstone.app.hub")
    services = LazyModule("touchstone.app.services")


@dataclass(frozen=True)
class RepositoryAdapters:
    repository: Repository

    def forge(self) -> Forge:
        return connect_forge(self.repository)

    def executor(self, loop: Loop) -> Executor:
        remember_keys(self.repository)
        mirror = Mirror.create(self.repository.state.mirror)
        return services.open_executor(self.repository, loop, mirror, NoCalls(loop.engine))

    def run_pipeline(
        self, store: Store, attempt: Attempt, state: OpenState, stages: Collection[Stage]
    ) -> RunResult | OpenState:
        return services.run_pipeline(store, attempt, state, stages)


def worker_for(store: Store) -> Worker:
    return Worker(store, RepositoryAdapters(store.repository))


@contextmanager
def open_worker(repository: Repository, *, keep_turn: bool = False) -> Iterator[Worker]:
    """Raises `Busy` if another process is working on the repository.

    With `keep_turn`, the hub's turn is kept for a later process that continues the run.
    """
    if not hub_url():
        with locked_store(repository) as store:
            yield worker_for(store)
        return
    with locked_store(repository) as store:
        fleet = hub.membership_of(store)
        try:
            yield replace(worker_for(store), fleet=fleet, assignments=hub.assignments_through(fleet))
        finally:
            if not keep_turn:
                fleet.end()
    with open_store(repository) as store:
        hub.report(store, fleet.error)


def hub_probes(worker: Worker) -> list[Probe] | None:
    return hub.idle_probes(worker) if hub_url() else []


def tell_hub(store: Store) -> None:
    """Sends the report to the hub, if there is one. Call it after the report has been written."""
    if hub_url():
        hub.report(store)


def tell_hub_of_failure(state: StateFolder | None, error: TouchstoneError) -> None:
    if hub_url() and state:
        hub.report_failed_wake(state)
    elif hub_url():
        hub.report_refusal(error)
