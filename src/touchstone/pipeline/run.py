"""What the stages of one run share."""

from collections.abc import Collection
from functools import cached_property

from touchstone.app.access import Access
from touchstone.app.executors import open_executor
from touchstone.config.loop import Loop
from touchstone.coordination.git_lease import Lease
from touchstone.coordination.local_budget import Bookings
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.outcomes import Outcome, RunResult
from touchstone.core.run_state import Admission, Publication, Task
from touchstone.executors.local import Executor
from touchstone.pipeline import holds
from touchstone.pipeline.coverage import Coverage
from touchstone.pipeline.record import Attempt
from touchstone.pipeline.recorder import RunRecorder
from touchstone.pipeline.stages import STAGES, Stage
from touchstone.state.store import Store
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS
from touchstone.worker.saved_runs.pauses import paused_error


class Run:
    """`stages` of an attempt. A backend that gives each stage its own process carries the attempt between."""

    def __init__(self, store: Store, attempt: Attempt, stages: Collection[Stage] = STAGES) -> None:
        self.store, self.attempt, self.repository, self.stages = store, attempt, store.repository, stages
        self.loop = Loop(attempt.loop, store.repository.config, store.repository.config_path)
        self.access = Access(store.repository, attempt.loop)
        self.recorder = RunRecorder(store, attempt, self.loop)
        self.bookings = Bookings(store, attempt)
        self.lease: Lease | None = None

    @cached_property
    def executor(self) -> Executor:
        calls = self.bookings
        return open_executor(self.repository, self.loop, self.access, calls.engine_settings, calls.settle, calls.book)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.store.database, self.loop)

    @property
    def task(self) -> Task:
        """Admit narrows a loop's task to the issue that it chooses."""
        return self.attempt.progress.task

    @property
    def admission(self) -> Admission:
        assert self.attempt.admission
        return self.attempt.admission

    @property
    def works_on_issues(self) -> bool:
        has_its_work = self.task.follow_up or self.task.candidate or self.attempt.progress.imported
        return bool(self.task.issue or (self.loop.settings.issue_label and not has_its_work))

    @property
    def is_rehearsal(self) -> bool:
        return self.task.dry_run or (self.loop.settings.shadow and not self.task.candidate)

    @property
    def may_rest(self) -> bool:
        """A person who runs a loop by hand wants an audit."""
        started = self.attempt.progress.analysis.finished_phases or self.works_on_issues
        return self.attempt.slot is not None and self.loop.settings.skip_when_covered and not started

    def check_executor(self) -> None:
        if not self.task.candidate:
            self.executor.check_engine()
        if not self.executor.is_independent() and self.loop.settings.auto_merge and not self.is_rehearsal:
            fix = f"run in a container, or remove loop.{self.loop.name}.auto_merge"
            raise Blocked("policy-unsupported", f"auto-merge needs a sandbox that the agent cannot outlive; {fix}")

    def take_lease(self, plan: Publication | None) -> Lease:
        self.lease = self.access.lease(plan.slot if plan else self.attempt.slot)
        self.attempt.asked_forge = True
        self.lease.acquire(publishing=plan is not None)
        return self.lease

    def stop_if_paused(self) -> None:
        if self.attempt.progress.analysis.waiting:
            raise paused_error(self.attempt.progress)

    def next_step(self, seconds: float) -> None:
        """Stop if the run may not go on. Otherwise tell the health check how long the step may take."""
        schedule = self.store.schedule
        if hold := holds.pause_of(self.loop.name, schedule, self.repository.state) or schedule.hold(holds.FORGE):
            raise Postponed(hold.reason, hold.detail)
        if self.lease:
            self.lease.check()
        self.store.report_health(seconds + GIT_SECONDS)

    def result(self, outcome: Outcome, reason: str, detail: str, finding: str | None = None) -> RunResult:
        return RunResult(self.attempt.loop, outcome, reason, detail, finding)

    def covered(self) -> RunResult:
        return self.result("no_change", "covered", "every file has been audited, and none has changed since")
