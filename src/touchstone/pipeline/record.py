"""Record: settles a run's slot and unfinished work, and writes its end to the ledger, all at once."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting import reasons
from touchstone.core.run_state import Admission, Progress, Task
from touchstone.core.slots import Slot
from touchstone.pipeline import holds
from touchstone.pipeline.coverage import take_back_last_audit
from touchstone.state.ledger import FindingRecord
from touchstone.state.store import Store
from touchstone.system import clock

_PUBLICATION_PATIENCE = timedelta(days=7)
_MAY_RECUR_WITH_THE_CHANGE = ("engine-failed", "engine-timeout", "budget-exceeded", "disk-limit")
_NO_FAULT_OF_THE_CALL = (*holds.COOLS_THE_ENGINE, "engine-unavailable", "engine-cooldown", "paused")


@dataclass
class Attempt:
    """What a run has done so far. It is filled in as the run goes, so that any end can be recorded."""

    run: int
    slot: Slot | None
    progress: Progress
    admission: Admission | None = None
    engine: EngineSettings | None = None
    """The present phase's, like `brief`, which is a digest."""
    brief: str | None = None
    asked_forge: bool = False
    called_engine: bool = False
    spent_tokens: bool = False
    finding: FindingRecord | None = None
    request: Task | None = None
    """What asked for this run, if neither a schedule nor a person did."""
    booked_follow_up: bool = False

    @property
    def loop(self) -> str:
        return self.progress.task.loop

    def was_tried(self, error: TouchstoneError | None) -> bool:
        """Whether it used up a try. Starting an engine does, unless the endpoint turned it away at no cost."""
        return self.spent_tokens or (self.called_engine and not (error and error.code in _NO_FAULT_OF_THE_CALL))

    def holds_an_audits_work(self) -> bool:
        progress = self.progress
        is_audit = not (progress.task.follow_up or progress.task.issue or progress.task.candidate or progress.imported)
        return is_audit and bool(progress.analysis.finished_phases or progress.publication)

    def keeps_its_approval(self, error: TouchstoneError) -> bool:
        """Whether a run that a person let go on should wait for them again, as its work was not at fault."""
        progress = self.progress
        if not progress.ticket or progress.publication or progress.task.candidate or progress.analysis.waiting:
            return False
        base_is_failing = error.cause == "base-checks-failing"
        return base_is_failing or (self.was_tried(error) and (error.code == "budget-exceeded" or not _is_final(error)))


class Settlement(NamedTuple):
    slot: Slot | None
    keep_progress: bool


def settle(attempt: Attempt, error: TouchstoneError | None) -> Settlement:
    """The slot's try was booked at the start. It is given back if unused, so an outage never costs a weekly slot."""
    slot, plan, now = attempt.slot, attempt.progress.publication, clock.now()
    if attempt.progress.analysis.waiting:
        return Settlement(slot and slot.finished(), keep_progress=True)
    if error is None or _is_final(error):
        return Settlement(slot and slot.finished(), keep_progress=False)
    if plan:
        return Settlement(slot and slot.finished(), keep_progress=abs(now - plan.planned_at) < _PUBLICATION_PATIENCE)
    tried = attempt.was_tried(error)
    if slot is None:
        approved = attempt.progress.ticket is not None and not tried
        return Settlement(None, keep_progress=isinstance(error, Transient) or approved)
    slot = slot if tried and error.code != "paused" else slot.released()
    if not attempt.asked_forge or error.code in ("interrupted", "paused", "lease-held", "budget-spent"):
        return Settlement(slot, keep_progress=True)
    # An engine's wait is its cooldown, which a new key lifts.
    wait = error.retry_after if isinstance(error, Transient) and error.code not in holds.COOLS_THE_ENGINE else 0
    slot = slot.failed(now, wait)
    return Settlement(slot, keep_progress=not slot.done)


def _is_final(error: TouchstoneError) -> bool:
    refused = isinstance(error, Blocked) and not isinstance(error, Transient)
    return error.code == "budget-exceeded" or (refused and not reasons.is_set_up_fault(error.code))


def record(
    store: Store, attempt: Attempt, result: RunResult, error: TouchstoneError | None, settlement: Settlement
) -> None:
    schedule, ledger, settings = store.schedule, store.ledger, store.repository.settings
    with store.database.transaction():
        if settlement.slot:
            schedule.save_slot(attempt.loop, settlement.slot)
        task, finding = attempt.progress.task, attempt.progress.finding
        tried, waits = attempt.was_tried(error), attempt.progress.analysis.waiting
        if attempt.request and (tried or task.follow_up or waits or not settlement.keep_progress):
            store.jobs.drop_request(attempt.request)
        elif attempt.request:
            store.jobs.request(attempt.request)
        if attempt.finding:
            ledger.save_finding(attempt.finding)
        elif attempt.booked_follow_up and not tried and (revised := ledger.finding(finding or "")):
            ledger.save_finding(replace(revised, follow_ups=revised.follow_ups - 1))
        if not task.dry_run and not settlement.keep_progress:
            store.jobs.drop_progress(task)
            ledger.abandon_proposal(finding or "")
            if error and reasons.is_trouble(error.cause) and attempt.holds_an_audits_work():
                if error.cause not in _MAY_RECUR_WITH_THE_CHANGE:
                    ledger.allow_again(finding or "")
                take_back_last_audit(store.database, attempt.loop)
        if isinstance(error, Transient) and error.code in holds.COOLS_THE_ENGINE:
            holds.cool_down(attempt.engine or settings.engine_of(attempt.loop), error, schedule)
        if isinstance(error, Transient) and error.code == "forge-rate-limited":
            schedule.place_hold(holds.FORGE, holds.hold_for(error))
        ledger.finish_run(attempt.run, result, error.cause if error else None)
