"""Starts runs. Every run begins in `Worker.start`, whether a schedule, a comment or a person asked for it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from touchstone.config.loop import Loop
from touchstone.core.errors import Transient
from touchstone.core.job import Assigned, Job
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Analyzing, Attempt, OpenState, SavedState
from touchstone.core.slots import Slot
from touchstone.pipeline.stages import STAGES, Stage
from touchstone.ports.coordination import Membership, NoFleet
from touchstone.ports.executor import Executor
from touchstone.ports.forge import Forge, PullRequest
from touchstone.state.repository import Repository
from touchstone.state.saved_runs import pause_again
from touchstone.state.store import Store, open_store
from touchstone.worker.reporting import write_report


class Adapters(Protocol):
    """What `app` has chosen for a repository."""

    def forge(self) -> Forge: ...

    def executor(self, loop: Loop) -> Executor:
        """An executor for running gates outside a run."""

    def run_pipeline(
        self, store: Store, attempt: Attempt, state: OpenState, stages: Collection[Stage]
    ) -> RunResult | OpenState:
        """Take a run through the stages, with the services that it needs."""


class AssignedWork(Protocol):
    """The shared rules and campaigns that a hub hands to a member."""

    def exchange(self) -> bool:
        """Tell the hub where they stand, unless it knows, and take its orders. True if those have changed."""

    def awaits_search(self) -> bool: ...

    def search(self) -> None:
        """Count the matches of each rule that awaits that. It calls no engine, and needs the sandbox."""

    def due_jobs(self, only: str | None = None) -> Iterator[Job]:
        """Each is decided only when it is asked for, as the run before may have filled the queue."""


class NoAssignments:
    def __init__(self, worker: "Worker") -> None:
        pass

    def exchange(self) -> bool:
        return False

    def awaits_search(self) -> bool:
        return False

    def search(self) -> None:
        pass

    def due_jobs(self, only: str | None = None) -> Iterator[Job]:
        return iter(())


@dataclass
class LastLook:
    """The open pull requests as a wake last saw them, and whether it did all that they needed."""

    pulls: list[PullRequest] = field(default_factory=list)
    is_complete: bool = False


@dataclass(frozen=True)
class Worker:
    store: Store
    adapters: Adapters
    fleet: Membership = field(default_factory=NoFleet)
    assignments: Callable[["Worker"], AssignedWork] = NoAssignments
    """Called once for each wake."""
    last_look: LastLook = field(default_factory=LastLook)

    def run(self, job: Job, slot: Slot | None = None) -> RunResult:
        result = self.adapters.run_pipeline(self.store, *self.start(job, slot), STAGES)
        assert isinstance(result, RunResult)
        return result

    def start(self, job: Job, slot: Slot | None) -> tuple[Attempt, SavedState]:
        """Book the slot's try, and find where an earlier run of the job stopped."""
        store, claimed = self.store, slot and slot.claimed()
        saved = None if job.dry_run else store.jobs.saved(job)
        with store.transaction():
            if not job.dry_run and store.level(job.loop):
                store.autonomy.note_terms(store.repository.loop(job.loop))
            if claimed:
                store.schedule.save_slot(job.loop, claimed)
            run = store.ledger.start_run(job.loop, dry_run=job.dry_run)
            if isinstance(job.work, Assigned):
                store.assignments.note_run(job.work.assignment.id, run)
        request = None if job.dry_run else store.jobs.request_for(job)
        return Attempt(run=run, slot=claimed, request=request), saved or Analyzing(job=job)


@contextmanager
def locked_store(repository: Repository) -> Iterator[Store]:
    """Holds the state folder's lock, so any run still marked as going on has died."""
    # State from a newer version is refused before anything in its folder is touched.
    with open_store(repository, create=False):
        pass
    with repository.state.locked(), open_store(repository) as store:
        for run, loop in store.ledger.unfinished_runs().items():
            _close_killed(store, run, loop)
        if not repository.state.report.exists():
            write_report(store)
        yield store
        store.report_health()
        write_report(store)


def _close_killed(store: Store, run: int, loop: str) -> None:
    """An approved run that was killed during a call has used up its approval, and waits for another."""
    killed = Transient("interrupted", "the runner was killed")
    with store.transaction():
        store.ledger.finish_run(run, RunResult(loop, "failed", killed.code, str(killed)))
        for state in store.jobs.unfinished():
            approved = isinstance(state, Analyzing) and state.paused_id
            if approved and not (state.job.saved_run or store.jobs.request_for(state.job)):
                pause_again(store, state, killed)
