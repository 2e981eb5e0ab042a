"""Decides whether the open pull requests need the publish job, which alone may write to the forge.

Publish records a digest of what it is about to act on. Prepare reads the same facts, and skips it while they match.
"""

import hashlib
import logging
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from touchstone.core.answers import Value
from touchstone.core.errors import TouchstoneError
from touchstone.core.job import Job
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.history import endings
from touchstone.state import setbacks
from touchstone.state.holds import FORGE
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.worker.pull_requests import closed_requests
from touchstone.worker.pull_requests.merge_policy import in_window
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, Site
from touchstone.worker.runner import Worker
from touchstone.worker.wake import look_after

log = logging.getLogger(__name__)
_FACT = "pull-requests-tended"
_ASKED = "closed-pull-request-asks"
# The workflow's token cannot see a change to the repository's merge settings.
_AT_LEAST_EVERY = timedelta(days=1)


class _Tended(Value):
    digest: str
    at: datetime
    follow_ups: tuple[Job, ...]


def is_due(store: Store) -> bool:
    ledger = store.ledger
    waiting = endings.awaiting_cleanup(ledger) or (ledger.findings(*OPEN_STATES) and not ledger.fact(_FACT))
    failed = "pull-requests" in setbacks.of_wakes(store.repository.state.setbacks)
    return bool(waiting or failed or ledger.fact(_ASKED)) and not store.schedule.hold(FORGE)


def check_for_changes(worker: Worker, head: str, *, by_hand: bool) -> None:
    """Makes tending due if anything has changed. `head` is the default branch's commit."""
    store = worker.store
    _look_at_closed(worker)
    saved = store.ledger.fact(_FACT)
    if not saved or store.schedule.hold(FORGE):
        return
    last = _Tended.model_validate_json(saved)
    if by_hand or abs(clock.now() - last.at) >= _AT_LEAST_EVERY or _digest(worker, head) != last.digest:
        store.ledger.drop_fact(_FACT)
        return
    # A follow-up that could not start has lost its request. The same facts would ask for it again.
    for task in last.follow_ups:
        store.jobs.request(task)


def tend(worker: Worker, head: str) -> None:
    store = worker.store
    store.ledger.drop_fact(_FACT)
    store.ledger.drop_fact(_ASKED)
    # Read first, so that what happens meanwhile counts as a change.
    digest = None if store.schedule.hold(FORGE) else _digest(worker, head)
    if look_after(worker, may_run_code=False) and digest and store.ledger.findings(*OPEN_STATES):
        follow_ups = tuple(task for task in store.jobs.requests() if task.follow_up)
        store.ledger.set_fact(_FACT, _Tended(digest=digest, at=clock.now(), follow_ups=follow_ups).model_dump_json())


def _look_at_closed(worker: Worker) -> None:
    store = worker.store
    try:
        if not store.schedule.hold(FORGE) and closed_requests.find(Site(worker))[0]:
            store.ledger.set_fact(_ASKED, "yes")
    except TouchstoneError as error:
        log.info("cannot read the comments on closed pull requests: %s", error)


def _digest(worker: Worker, head: str) -> str | None:
    """None when the forge cannot be read. Tending then runs, and reports why."""
    store = worker.store
    site, findings = Site(worker), sorted(store.ledger.findings(*OPEN_STATES), key=lambda finding: finding.id)
    try:
        facts = [
            _facts(OpenPullRequest(site, finding, site.forge.pull_request(finding.number or 0))) for finding in findings
        ]
    except TouchstoneError as error:
        log.info("cannot tell whether the pull requests have changed: %s", error)
        return None
    return hashlib.sha256(ascii([head, facts]).encode()).hexdigest()


def _facts(case: OpenPullRequest) -> list[object]:
    """Only what the workflow's token and the App's both see alike."""
    finding, pull, settings = case.finding, case.pull, case.site.store.repository.settings
    now, loop = clock.now(), settings.loop.get(finding.loop)
    failing = sorted(check.name for check in case.own_failures)
    patience = timedelta(hours=settings.forge.reap_after_hours)
    return [
        (finding.id, finding.head, finding.follow_ups),
        (pull.number, pull.state, pull.head, pull.base, pull.draft, pull.body, sorted(pull.labels)),
        [(comment.id, comment.kind, comment.body) for comment in case.comments],
        sorted((check.name, check.state) for check in case.checks),
        failing,
        bool(failing) and now - case.site.forge.opened_at(pull.number) >= patience,
        loop and loop.auto_merge and in_window(loop.auto_merge_window, now.astimezone(ZoneInfo(settings.timezone))),
    ]
