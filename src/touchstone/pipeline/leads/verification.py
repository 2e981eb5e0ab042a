"""Adds to a change's verification whether it fixes its lead, and whether its search rule is fit to share."""

from touchstone.core.answers import SearchRule
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.errors import Blocked
from touchstone.core.leads import LeadCheck
from touchstone.core.run_state import Admission
from touchstone.pipeline.leads.finder import LeadFinder
from touchstone.system.changes import Changes
from touchstone.system.secrets import safe_to_show

_LOST = LeadCheck(doubts=("its lead is no longer in the state folder, so it could not be checked again",))


def lead_check(finder: LeadFinder, admission: Admission, candidate: Candidate) -> LeadCheck | None:
    if admission.lead is None:
        return _LOST if admission.revision and admission.revision.leads else None
    return finder.check(admission.lead, Changes.of_patch(finder.workspace.mirror, candidate.base, candidate.patch))


def with_lead_and_rule(
    verification: Verification, finder: LeadFinder, admission: Admission, candidate: Candidate
) -> Verification:
    """Raises if the lead is not fixed."""
    if (check := lead_check(finder, admission, candidate)) and check.fault:
        raise Blocked("lead-not-fixed", check.fault)
    if check:
        shown = {"doubts": tuple(map(safe_to_show, check.doubts)), "evidence": safe_to_show(check.evidence)}
        verification = verification.model_copy(update={"lead": check.model_copy(update=shown)})
    if not (rule := offered_rule(admission, candidate)):
        return verification
    fault = finder.why_unfit(rule, Changes.of_patch(finder.workspace.mirror, candidate.base, candidate.patch))
    return verification.model_copy(update={"rule": None if fault else rule, "rule_fault": safe_to_show(fault)})


def offered_rule(admission: Admission, candidate: Candidate) -> SearchRule | None:
    offered = candidate.finding.search or (admission.revision.rule if admission.revision else None)
    return offered if admission.shares_rules else None
