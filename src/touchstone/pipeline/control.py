"""What every stage is given: its run's loop, state and mirror, and the checks of whether the run may go on."""

import logging
from collections.abc import Callable
from functools import cached_property

from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.job import Audit, Job
from touchstone.core.run_state import Attempt, OpenRun
from touchstone.pipeline.coverage import Coverage
from touchstone.pipeline.stages import Stage
from touchstone.ports.coordination import AdvisoryLock, Claim, NoLock, Turn
from touchstone.ports.executor import Executor
from touchstone.ports.repository_map import Mapper
from touchstone.state import holds
from touchstone.state.store import Store
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)


class RunControl:
    def __init__(
        self,
        store: Store,
        loop: Loop,
        attempt: Attempt,
        mirror: Callable[[], Mirror],
        mapper: Callable[[], Mapper],
        claim: Claim,
        turn: Turn,
        lock: AdvisoryLock | None = None,
    ) -> None:
        self.store, self.loop, self.attempt = store, loop, attempt
        self._mirror, self._mapper, self._claim, self._turn = mirror, mapper, claim, turn
        self._lock = lock or NoLock()
        self.engine: EngineSettings | None = None
        """The engine of the phase that is running."""

    @property
    def mirror(self) -> Mirror:
        return self._mirror()

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.store, self.loop, self._mirror, self._mapper)

    def announce(self, stage: Stage) -> None:
        """Logs the stage, for the progress line at a terminal."""
        log.debug("%s: %s", self.loop.name, stage)

    def check(self, seconds: float = 0) -> None:
        """Raise if the run may not go on. Otherwise tell the health check how long its next step may take."""
        # First, as the hub's answer may bring a pause.
        self._turn.check(seconds + GIT_SECONDS)
        if hold := self.store.pause_of(self.loop.name) or self.store.schedule.hold(holds.FORGE):
            raise Postponed(hold.reason, hold.detail)
        self._claim.check()
        self._lock.keep(seconds + GIT_SECONDS)
        self.store.report_health(seconds + GIT_SECONDS)

    def works_on_leads(self, state: OpenRun) -> bool:
        looks_for_work = isinstance(state.job.work, Audit) and not state.imported
        settings, assignment = self.loop.settings, state.job.assignment
        has_rule = assignment and assignment.rule and not state.job.saved_run
        return bool(state.job.issue or has_rule or ((settings.issue_label or settings.source) and looks_for_work))

    def may_skip_audit(self, state: OpenRun) -> bool:
        """Whether full coverage ends the run. A person who runs a loop by hand wants an audit all the same."""
        started = state.analysis.finished_phases or self.works_on_leads(state)
        return self.attempt.slot is not None and self.loop.settings.skip_when_covered and not started

    def check_executor(self, job: Job, executor: Executor) -> None:
        if not job.saved_run:
            executor.check_engine()
        if not executor.is_independent() and self.loop.settings.auto_merge and job.mode == "publish":
            fix = f"run in a container, or remove loop.{self.loop.name}.auto_merge"
            raise Blocked("policy-unsupported", f"auto-merge needs a sandbox that the agent cannot outlive; {fix}")
