"""The operator's decision on one finding."""

from touchstone.core.errors import Blocked
from touchstone.core.outcomes import OPEN_STATES
from touchstone.forges.base import PullRequest
from touchstone.pipeline.desk import Desk, check_loop_exists
from touchstone.pipeline.lifecycle.case import Case, Site
from touchstone.pipeline.lifecycle.conversation import Decision
from touchstone.pipeline.lifecycle.decisions import decide
from touchstone.pipeline.lifecycle.learning import learn
from touchstone.pipeline.lifecycle.reconcile import delete_finished_branch
from touchstone.state.ledger import FindingRecord


def open_case(desk: Desk, name: str) -> Case:
    return _case_among_open(Site(desk), name)[0]


def _case_among_open(site: Site, name: str) -> tuple[Case, list[PullRequest]]:
    live = learn(site.forge, site.desk.ledger)
    finding = site.desk.ledger.finding_named(name)
    pull = next((pull for pull in live if pull.number == finding.number), None)
    if pull is None or finding.state not in OPEN_STATES:
        raise Blocked("not-parked", f"{finding.id} is {finding.state}, and has no open pull request to decide on")
    return Case(site, finding, pull), live


def resume(desk: Desk, name: str, decision: Decision, *, may_run_code: bool = True) -> FindingRecord:
    case, live = _case_among_open(Site(desk, may_run_code), name)
    site, finding = case.site, case.finding
    if decision != "close":
        check_loop_exists(desk.repository, finding.loop)
    decide(case, decision)
    decided = desk.ledger.finding_named(finding.id)
    if decision != "approve":
        delete_finished_branch(site, decided, live)
    return decided
