"""Keeps the hub's orders, and drops the work of those that no longer hold."""

import logging
from collections.abc import Sequence

from touchstone.core.hub.assignments import Order
from touchstone.core.job import Assigned, Job
from touchstone.core.run_state import Analyzing, Verified
from touchstone.state.assignments import AssignmentRecord
from touchstone.state.store import Store

log = logging.getLogger(__name__)


def take_orders(store: Store, orders: Sequence[Order]) -> bool:
    """Stores the orders, and says whether they have changed. An assignment that has no order is withdrawn."""
    before = {record.id: record for record in store.assignments.records()}
    now = {order.assignment.id: _ordered(before.get(order.assignment.id), order) for order in orders}
    with store.transaction():
        for record in now.values():
            store.assignments.save(record)
        for record in (record for record in before.values() if record.assignment and record.id not in now):
            withdraw(store, record)
        drop_unwanted_jobs(store)
    return store.assignments.records() != list(before.values())


def _ordered(known: AssignmentRecord | None, order: Order) -> AssignmentRecord:
    record = known or AssignmentRecord(id=order.assignment.id, has_ended=order.has_ended, is_reported=order.has_ended)
    if (record.action, record.merge) != (order.action, order.merge):
        record = record.changed(refusals={})
    return record.changed(assignment=order.assignment, action=order.action, merge=order.merge)


def withdraw(store: Store, record: AssignmentRecord) -> None:
    """Forgets the assignment's text. Only the counts of one that has had a run are kept."""
    if record.tries or record.runs:
        store.assignments.save(record.changed(assignment=None, merge=(), refusals={}, places=(), detail=""))
    else:
        store.assignments.delete(record.id)


def drop_unwanted_jobs(store: Store) -> None:
    """Drops the jobs whose assignment is withdrawn or closed, and those that have begun and will get no other try."""
    for job in store.jobs.requests():
        if _is_unwanted(store, job):
            store.jobs.drop_request(job)
    for state in store.jobs.unfinished():
        job = state.job
        if not _is_unwanted(store, job, if_ended=isinstance(state, Analyzing) and not store.jobs.request_for(job)):
            continue
        log.info("%s: its unfinished run is dropped", job.key)
        with store.transaction():
            store.jobs.drop_saved(job)
            store.ledger.abandon_proposal(state.finding or "")
            store.ledger.allow_again(state.finding or "")
            if isinstance(state, Verified):
                store.repository.state.keep_patch(state.publication.finding, state.publication.patch)
                # Its pull request may have been opened just before a kill.
                store.ledger.note_listed(listed=False)


def _is_unwanted(store: Store, job: Job, *, if_ended: bool = False) -> bool:
    """A job carries its own copy of the assignment, which is stale once its rule has become private."""
    if not isinstance(job.work, Assigned):
        return False
    own, record = job.work.assignment, store.assignments.record(job.work.assignment.id)
    if not (record and record.assignment and record.action == "run"):
        return True
    return record.assignment.private_to not in (None, own.private_to) or (if_ended and record.has_ended)
