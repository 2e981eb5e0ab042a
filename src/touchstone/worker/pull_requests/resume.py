"""The operator's decision on one finding."""

from touchstone.core.errors import Blocked
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.history.conversation import Decision
from touchstone.pipeline.history.learning import learn, unless_deleted
from touchstone.ports.forge import PullRequest
from touchstone.state.ledger import FindingRecord
from touchstone.state.store import Store, check_loop_exists
from touchstone.worker.pull_requests.decisions import decide, reanalyze_closed
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, Site
from touchstone.worker.pull_requests.reconcile import delete_finished_branch


def open_case(store: Store, name: str) -> OpenPullRequest:
    site = Site(store)
    live = learn(site.forge, site.mirror, store.ledger)
    return _case_among_open(site, store.ledger.finding_named(name), live)


def _case_among_open(site: Site, finding: FindingRecord, live: list[PullRequest]) -> OpenPullRequest:
    pull = next((pull for pull in live if pull.number == finding.number), None)
    if pull is None or finding.state not in OPEN_STATES:
        raise Blocked("not-parked", f"{finding.id} is {finding.state}, and has no open pull request to decide on")
    return OpenPullRequest(site, finding, pull)


def resume(store: Store, name: str, decision: Decision, *, may_run_code: bool = True) -> FindingRecord:
    site = Site(store, may_run_code)
    live = learn(site.forge, site.mirror, store.ledger)
    finding = store.ledger.finding_named(name)
    if decision != "close":
        check_loop_exists(store.repository, finding.loop)
    if decision == "reanalyze" and finding.state in ("closed", "reaped"):
        reanalyze_closed(site, finding, unless_deleted(site.forge, finding.number) if finding.number else None)
        return store.ledger.finding_named(finding.id)
    decide(_case_among_open(site, finding, live), decision)
    decided = store.ledger.finding_named(finding.id)
    if decision != "approve":
        delete_finished_branch(site, decided, live)
    return decided
