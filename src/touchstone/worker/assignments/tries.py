"""Decides, from how an assignment's runs ended, whether and when it gets another."""

from datetime import datetime, timedelta

from touchstone.core import sanitize
from touchstone.core.hub.assignments import DETAIL_CHARACTERS
from touchstone.core.reporting import reasons
from touchstone.core.reporting.reasons import Kind
from touchstone.state.assignments import AssignmentRecord, EndedRun
from touchstone.state.holds import COOLDOWN_CAUSES
from touchstone.state.leads import MOST_TRIES
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show

MOST_PULL_REQUESTS = 10
MOST_FAILURES = 12
_FIRST_WAIT, _LONGEST_WAIT = timedelta(minutes=5), timedelta(days=1)
_KEEPS_ITS_PHASES = ("paused", *reasons.FLEET_WAITS)
_TURNED_AWAY = (*COOLDOWN_CAUSES, "engine-unavailable", "engine-cooldown")
_PASSES_BY_ITSELF = ("open-pull-request", "base-moved", "base-checks-failing", "rule-private")
_WORTH_ANOTHER_RUN = ("base-rewritten", "policy-changed", "pipeline-changed", *_PASSES_BY_ITSELF)


def count_ended_runs(store: Store) -> None:
    """Updates each assignment from the ledger, as its run may have ended in another process, or been killed."""
    for record in store.assignments.records():
        for run in record.runs:
            if ended := store.assignments.ended_run(run):
                others = tuple(each for each in record.runs if each != run)
                record = after_run(record.changed(runs=others), ended, clock.now())
                store.assignments.save(record)


def after_run(record: AssignmentRecord, run: EndedRun, now: datetime) -> AssignmentRecord:
    kind = reasons.reason(run.cause).kind
    record = record.changed(retry_at=None, detail="" if run.outcome == "completed" else summary(run.detail))
    if run.reason == "no-lead":
        return record.changed(has_ended=True, leads=0)
    is_free = not run.called_engine or (run.reason in _TURNED_AWAY and not run.has_spent)
    if run.reason in _KEEPS_ITS_PHASES or (is_free and (kind is Kind.NOT_TRIED or run.cause == "open-pull-request")):
        return record
    if is_free and (kind is Kind.WAITING or run.cause in _PASSES_BY_ITSELF):
        return record.changed(retry_at=now + _FIRST_WAIT)
    if is_free and kind is not Kind.FINE:
        return after_failure(record, run.detail, now)
    is_decided = run.cause == "budget-exceeded" or (kind is Kind.FINE and run.cause not in _WORTH_ANOTHER_RUN)
    record = record.changed(
        tries=record.tries + 1,
        failures=0,
        has_failed=run.outcome in ("failed", "blocked"),
        retry_at=None if is_decided else now + _FIRST_WAIT,
    )
    if record.assignment and record.assignment.rule:
        return record.changed(leads=None)
    return record.changed(has_ended=is_decided or not tries_left(record))


def after_failure(record: AssignmentRecord, detail: str, now: datetime) -> AssignmentRecord:
    """The record after a failure that cost nothing, such as a missing key. The waits add up to about four days."""
    record = record.changed(failures=record.failures + 1, detail=summary(detail))
    if record.failures >= MOST_FAILURES:
        return record.changed(has_ended=True, has_failed=True)
    return record.changed(retry_at=now + min(_FIRST_WAIT * 2 ** (record.failures - 1), _LONGEST_WAIT))


def with_leads(record: AssignmentRecord, leads: int, opened: int) -> AssignmentRecord:
    """The record once its leads are counted. `opened` counts the pull requests that it has had."""
    room = max(MOST_PULL_REQUESTS - opened, 0)
    allowed = min(leads, room) * MOST_TRIES if record.allowed_tries is None else record.allowed_tries
    record = record.changed(leads=leads, allowed_tries=allowed, retry_at=None)
    if leads and not (room and tries_left(record)):
        limit = f"{record.tries} runs" if room else f"{opened} pull requests"
        return record.changed(has_ended=True, detail=summary(f"matches are left after {limit}. {record.detail}"))
    return record.changed(has_ended=not leads)


def tries_left(record: AssignmentRecord) -> int:
    return max((record.allowed_tries or 0) - record.tries, 0)


def is_waiting(record: AssignmentRecord, now: datetime) -> bool:
    """A time that is further off than any wait was set by a wrong clock."""
    return record.retry_at is not None and now < record.retry_at <= now + _LONGEST_WAIT


def summary(text: str) -> str:
    return sanitize.gist(safe_to_show(text), DETAIL_CHARACTERS)
