"""Decides whether the pull requests or the issues need the publish job, the only one that may write to the forge.

That job saves a hash of the pull requests. The prepare job computes it again, and skips publish while it matches.
"""

import hashlib
import logging
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from touchstone.core.answers import Value
from touchstone.core.errors import TouchstoneError
from touchstone.core.job import Job
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.history import endings
from touchstone.state import issue_comments, setbacks
from touchstone.state.holds import FORGE
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.worker import autonomy
from touchstone.worker.pull_requests import answers, campaigns, decisions
from touchstone.worker.pull_requests.merge_policy import in_window
from touchstone.worker.pull_requests.open_pull_request import DefaultBranch, PullRequestView
from touchstone.worker.status_issue import update as status_issue
from touchstone.worker.wake import look_after
from touchstone.worker.worker import Worker

log = logging.getLogger(__name__)
_FACT = "pull-requests-tended"
_ASKED = "closed-pull-request-asks"
# The workflow's token cannot see a change to the repository's merge settings.
_AT_LEAST_EVERY = timedelta(days=1)


class _LastPass(Value):
    digest: str
    at: datetime
    follow_ups: tuple[Job, ...]


def is_due(store: Store) -> bool:
    ledger = store.ledger
    waiting = endings.awaiting_cleanup(ledger) or (ledger.findings(*OPEN_STATES) and not ledger.fact(_FACT))
    failed = "pull-requests" in setbacks.of_wakes(store.repository.state.setbacks)
    to_post = answers.owed(store) or issue_comments.due(store) or status_issue.is_due(store)
    return bool(waiting or failed or to_post or ledger.fact(_ASKED)) and not store.schedule.hold(FORGE)


def check_for_changes(worker: Worker, head: str, *, manual: bool) -> None:
    """Make the publish job due if anything has changed. `head` is the default branch's commit."""
    store = worker.store
    autonomy.watch_on_actions(store, worker.adapters.forge)
    _check_closed(worker)
    saved = store.ledger.fact(_FACT)
    if not saved or store.schedule.hold(FORGE):
        return
    last = _LastPass.model_validate_json(saved)
    if manual or abs(clock.now() - last.at) >= _AT_LEAST_EVERY or _digest(worker, head) != last.digest:
        store.ledger.drop_fact(_FACT)
        return
    # A follow-up that could not start has lost its request. The same facts would ask for it again.
    for job in last.follow_ups:
        store.jobs.request(job)


def reconcile(worker: Worker, head: str) -> None:
    store = worker.store
    store.ledger.drop_fact(_FACT)
    store.ledger.drop_fact(_ASKED)
    # Read first, so that what happens meanwhile counts as a change.
    digest = None if store.schedule.hold(FORGE) else _digest(worker, head)
    if look_after(worker, may_run_code=False) and digest and store.ledger.findings(*OPEN_STATES):
        follow_ups = tuple(job for job in store.jobs.requests() if job.follow_up)
        store.ledger.set_fact(_FACT, _LastPass(digest=digest, at=clock.now(), follow_ups=follow_ups).model_dump_json())


def _check_closed(worker: Worker) -> None:
    store = worker.store
    try:
        if not store.schedule.hold(FORGE) and decisions.reanalyze_requests(store, cache(worker.adapters.forge))[0]:
            store.ledger.set_fact(_ASKED, "yes")
    except TouchstoneError as error:
        log.info("cannot read the comments on closed pull requests: %s", error)


def _digest(worker: Worker, head: str) -> str | None:
    """A hash of the open pull requests. None if the forge cannot be read; the publish job then runs and reports why."""
    store, facts = worker.store, []
    try:
        if findings := sorted(store.ledger.findings(*OPEN_STATES), key=lambda finding: finding.id):
            forge = worker.adapters.forge()
            base = DefaultBranch(store.repository, forge)
            facts = [
                _facts(PullRequestView(store, forge, base, each, forge.pull_request(each.number or 0)))
                for each in findings
            ]
    except TouchstoneError as error:
        log.info("cannot tell whether the pull requests have changed: %s", error)
        return None
    return hashlib.sha256(ascii([head, facts]).encode()).hexdigest()


def _facts(pr: PullRequestView) -> list[object]:
    """What goes into the hash: only facts that look the same with the workflow's token and with the App's."""
    finding, pull, settings = pr.finding, pr.pull, pr.store.repository.settings
    now, loop = clock.now(), settings.loop.get(finding.loop)
    failing = sorted(check.name for check in pr.own_failures)
    reap_after = timedelta(hours=settings.forge.reap_after_hours)
    return [
        (finding.id, finding.head, finding.follow_ups, campaigns.order_for(pr)),
        (pull.number, pull.state, pull.head, pull.base, pull.draft, pull.body, sorted(pull.labels)),
        [(comment.id, comment.kind, comment.body) for comment in pr.comments],
        sorted((check.name, check.state) for check in pr.checks),
        failing,
        pr.store.level(finding.loop),
        bool(failing) and now - pr.forge.opened_at(pull.number) >= reap_after,
        loop
        and loop.highest_level == "merge"
        and in_window(loop.auto_merge_window, now.astimezone(ZoneInfo(settings.timezone))),
    ]
