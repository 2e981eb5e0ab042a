"""The record stage: settles a run's slot and saved state, and writes its end to the ledger, in one transaction."""

import logging
import sqlite3
import traceback
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.core.job import Audit
from touchstone.core.outcomes import OPEN_STATES, FindingRecord, Outcome, RunResult
from touchstone.core.reporting import reasons
from touchstone.core.run_state import Analyzing, Attempt, Paused, Published, SavedState, Stopped, Verified
from touchstone.core.slots import Slot
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.history import follow_ups
from touchstone.pipeline.recorder import RunRecorder
from touchstone.ports.coordination import Claim, RanElsewhere, Taken
from touchstone.ports.source import SourceWriter
from touchstone.state import holds
from touchstone.state.saved_runs import pause_again
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
_DETAIL_CHARACTERS = 4_000
_PUBLICATION_PATIENCE = timedelta(days=7)
_MAY_RECUR_WITH_THE_CHANGE = ("engine-failed", "engine-timeout", "budget-exceeded", "disk-limit")
_NO_SECOND_TRY = ("nothing-found", "already-proposed", "pipeline-ended")
_NO_FAULT_OF_THE_CALL = (*holds.COOLDOWN_CAUSES, "engine-unavailable", "engine-cooldown", "paused")


class Settlement(NamedTuple):
    slot: Slot | None
    keep_state: bool


def as_run_error(error: Exception) -> TouchstoneError:
    """What a run that raised `error` ends with. A database that fails cannot record anything, so that is raised."""
    if isinstance(error, TouchstoneError):
        return error
    if isinstance(error, sqlite3.DatabaseError):
        raise error
    if isinstance(error, OSError):
        return Transient("system-error", str(error))
    return TouchstoneError(
        "runner-exception", f"this is a bug in Touchstone; please report it\n{traceback.format_exc()}"
    )


def record(
    end: Published | Stopped | Paused | TouchstoneError,
    claim: Claim,
    source: SourceWriter,
    control: RunControl,
    recorder: RunRecorder,
) -> RunResult:
    attempt, name, was_paused = control.attempt, control.loop.name, isinstance(end, Paused)
    end = _awaiting_approval(end) if isinstance(end, Paused) else end
    error = end if isinstance(end, TouchstoneError) else None
    if error and _keeps_its_approval(recorder.state, attempt, error):
        recorder.state = pause_again(control.store, recorder.state, error)
        log.info("%s: %s", name, _awaiting_approval(recorder.state))
    state = recorder.state
    settlement = settle(state, attempt, error)
    if isinstance(end, TouchstoneError):
        result = _result_of(end, state, attempt)
        kept, finding = recorder.keep_unpublished() if state.job.dry_run or not settlement.keep_state else (None, None)
    else:
        result, kept, finding = end.result, None, end.finding
    finding = recorder.finding = finding or recorder.finding
    if finding and isinstance(end, Published) and finding.state not in OPEN_STATES:
        finding = _awaiting_sync(finding, control.store.ledger.finding(finding.id))
    is_in_vain = _gives_up_on_its_lead(state, attempt, result, error)
    if state.issue and is_in_vain and not settlement.keep_state:
        source.give_up(state.issue, result)
    detail = sanitize.shorten(safe_to_show(result.detail), _DETAIL_CHARACTERS)
    unpushed = "" if isinstance(state, Verified) else "Nothing was pushed. "
    ended = result
    result = replace(result, detail=detail + (f"\n{unpushed}The patch is kept at {kept}" if kept else ""))
    # The forge hears first: if we die in between, it tells our next wake that the slot is finished.
    claim.release(finished=was_paused or not settlement.keep_state)
    with control.store.transaction():
        _write_settlement(control, state, finding, error, settlement)
        is_a_try = _may_be_its_leads_fault(attempt, error) if settlement.keep_state else result.outcome != "rehearsed"
        if (lead := state.analysis.lead) and is_in_vain and is_a_try and not state.job.follow_up:
            shadow, is_last = state.job.mode == "shadow", result.reason in _NO_SECOND_TRY
            control.store.leads.note_try(name, lead, result.reason, shadow=shadow, is_last=is_last)
        if follow_up := state.job.follow_up:
            follow_ups.end(control.store.ledger, follow_up, attempt.run, ended, error.cause if error else ended.reason)
        control.store.ledger.finish_run(attempt.run, result, error.cause if error else None)
    if settlement.slot and settlement.slot.retry_at:
        log.info("%s: to be tried again at %s", name, f"{settlement.slot.retry_at:%Y-%m-%d %H:%M} UTC")
    elif settlement.keep_state and isinstance(state, Verified):
        log.info("%s: the next wake will finish this publication", name)
    return result


def _awaiting_sync(finding: FindingRecord, known: FindingRecord | None) -> FindingRecord:
    """Its pull request ended before the publication was finished. A sync records why, and has the branch deleted."""
    return known if known and known.number == finding.number else replace(finding, state="awaiting_checks")


def settle(state: SavedState, attempt: Attempt, error: TouchstoneError | None) -> Settlement:
    """The slot's try was booked at the start. It is given back if unused, so an outage never costs a weekly slot."""
    slot, now = attempt.slot, clock.now()
    if isinstance(state, Paused):
        return Settlement(slot and slot.finished(), keep_state=True)
    if error is None or _is_final(error):
        return Settlement(slot and slot.finished(), keep_state=False)
    if isinstance(state, Verified):
        recent = abs(now - state.publication.planned_at) < _PUBLICATION_PATIENCE
        return Settlement(slot and slot.finished(), keep_state=recent)
    tried = _used_a_try(attempt, error)
    if slot is None:
        approved = state.paused_id is not None and not tried
        return Settlement(None, keep_state=isinstance(error, Transient) or approved)
    slot = slot if tried and error.code not in ("paused", *reasons.FLEET_WAITS) else slot.released()
    is_only_waiting = error.code in ("interrupted", "paused", "lease-held", "budget-spent", *reasons.FLEET_WAITS)
    if not attempt.asked_forge or is_only_waiting:
        return Settlement(slot, keep_state=True)
    # An engine's wait is its cooldown, which a new key lifts.
    wait = error.retry_after if isinstance(error, Transient) and error.code not in holds.COOLDOWN_CAUSES else 0
    slot = slot.failed(now, wait)
    return Settlement(slot, keep_state=not slot.done)


def _write_settlement(
    control: RunControl,
    state: SavedState,
    finding: FindingRecord | None,
    error: TouchstoneError | None,
    settlement: Settlement,
) -> None:
    store, attempt, job, name = control.store, control.attempt, state.job, state.finding or ""
    if settlement.slot:
        store.schedule.save_slot(job.loop, settlement.slot)
    tried = _used_a_try(attempt, error)
    if attempt.request and (tried or job.follow_up or isinstance(state, Paused) or not settlement.keep_state):
        store.jobs.drop_request(attempt.request)
    elif attempt.request:
        store.jobs.request(attempt.request)
    if finding:
        store.ledger.save_finding(finding)
    elif attempt.booked_follow_up and not tried and (revised := store.ledger.finding(name)):
        store.ledger.save_finding(replace(revised, follow_ups=revised.follow_ups - 1))
    if not job.dry_run and not settlement.keep_state:
        store.jobs.drop_saved(job)
        store.ledger.abandon_proposal(name)
        is_audit = isinstance(job.work, Audit) and not state.imported
        if error and reasons.is_trouble(error.cause) and is_audit and _has_results(state):
            if error.cause not in _MAY_RECUR_WITH_THE_CHANGE:
                store.ledger.allow_again(name)
            store.coverage.take_back_last_audit(job.loop)
    if isinstance(error, Transient) and error.code in holds.COOLDOWN_CAUSES:
        holds.cool_down(control.engine or control.loop.engine, error, store.schedule)
    if isinstance(error, Transient) and error.code == "forge-rate-limited":
        store.schedule.place_hold(holds.FORGE, holds.hold_for(error))


def _awaiting_approval(state: Paused) -> Blocked:
    commands = (
        f"read it with `touchstone inspect {state.paused_id}`, then `touchstone resume {state.paused_id} approve`"
    )
    return Blocked("awaiting-approval", f"{state.analysis.waiting}; {commands}")


def _result_of(error: TouchstoneError, state: SavedState, attempt: Attempt) -> RunResult:
    outcome: Outcome = "blocked" if isinstance(error, Blocked) else "failed"
    if isinstance(error, RanElsewhere) or (isinstance(error, Taken) and attempt.slot):
        outcome = "no_change"
    return RunResult(state.job.loop, outcome, error.code, str(error), state.finding)


def _used_a_try(attempt: Attempt, error: TouchstoneError | None) -> bool:
    """Starting an engine does, unless the endpoint turned it away at no cost."""
    return attempt.spent_tokens or (attempt.called_engine and not (error and error.code in _NO_FAULT_OF_THE_CALL))


def _may_be_its_leads_fault(attempt: Attempt, error: TouchstoneError | None) -> bool:
    """For a run that will be tried again, which must not pay for one lead again and again."""
    if error is None or not _used_a_try(attempt, error):
        return False
    is_paid_for = attempt.spent_tokens and not isinstance(error, Transient | Blocked)
    return is_paid_for or error.cause in ("engine-timeout", "disk-limit")


def _is_final(error: TouchstoneError) -> bool:
    refused = isinstance(error, Blocked) and not isinstance(error, Transient)
    return error.code == "budget-exceeded" or (refused and not reasons.is_set_up_fault(error.code))


def _has_results(state: SavedState) -> bool:
    return isinstance(state, Verified) or bool(state.analysis.finished_phases)


def _keeps_its_approval(state: SavedState, attempt: Attempt, error: TouchstoneError) -> bool:
    """Whether a run that a person let go on should wait for them again, as its work was not at fault."""
    if not (isinstance(state, Analyzing) and state.paused_id) or state.job.saved_run:
        return False
    could_pass = error.code == "budget-exceeded" or not _is_final(error)
    return error.cause == "base-checks-failing" or (_used_a_try(attempt, error) and could_pass)


def _gives_up_on_its_lead(
    state: SavedState, attempt: Attempt, result: RunResult, error: TouchstoneError | None
) -> bool:
    """A lead keeps its turn if it was never worked on, met a fault of the set-up, or still has a saved change."""
    if not (attempt.called_engine or _has_results(state)) or state.job.dry_run or state.job.saved_run:
        return False
    not_its_fault = isinstance(error, RanElsewhere | Taken) or reasons.is_set_up_fault(result.reason)
    return result.outcome != "completed" and result.reason != "issue-withdrawn" and not not_its_fault
