"""The operator's decision on one finding."""

from touchstone.core.errors import Blocked
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.pipeline.history.conversation import Decision
from touchstone.pipeline.history.sync import sync_ledger, unless_deleted
from touchstone.ports.forge import PullRequest
from touchstone.worker.pull_requests.decisions import decide, reanalyze_closed
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, Site
from touchstone.worker.pull_requests.reconcile import delete_finished_branch
from touchstone.worker.runner import Worker


def open_case(worker: Worker, name: str) -> OpenPullRequest:
    site, store = Site(worker), worker.store
    live = sync_ledger(site.forge, site.mirror, store.ledger)
    return _case_among_open(site, store.ledger.finding_named(name), live)


def _case_among_open(site: Site, finding: FindingRecord, live: list[PullRequest]) -> OpenPullRequest:
    pull = next((pull for pull in live if pull.number == finding.number), None)
    if pull is None or finding.state not in OPEN_STATES:
        raise Blocked("not-parked", f"{finding.id} is {finding.state}, and has no open pull request to decide on")
    return OpenPullRequest(site, finding, pull)


def resume(worker: Worker, name: str, decision: Decision, *, may_run_code: bool = True) -> FindingRecord:
    site, store = Site(worker, may_run_code), worker.store
    live = sync_ledger(site.forge, site.mirror, store.ledger)
    finding = store.ledger.finding_named(name)
    if decision != "close":
        store.repository.check_loop_exists(finding.loop)
    if decision == "reanalyze" and finding.state in ("closed", "reaped"):
        reanalyze_closed(site, finding, unless_deleted(site.forge, finding.number) if finding.number else None)
        return store.ledger.finding_named(finding.id)
    decide(_case_among_open(site, finding, live), decision)
    decided = store.ledger.finding_named(finding.id)
    if decision != "approve":
        delete_finished_branch(site, decided, live)
    return decided
