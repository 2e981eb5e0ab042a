"""Writes the commit message and the pull request for a verified candidate."""

import shlex
import textwrap

from touchstone.config.loop import Loop, authors
from touchstone.core import sanitize
from touchstone.core.answers import Finding
from touchstone.core.candidate import Review, Verification, doubts, is_faulty
from touchstone.core.identity import Identity
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.run_state import Admission, Analysis, Publication
from touchstone.core.slots import Slot
from touchstone.pipeline.conventions.template import with_template
from touchstone.pipeline.conventions.wording import Wording
from touchstone.pipeline.description import describe, with_facts
from touchstone.system import clock, templates
from touchstone.system.secrets import safe_to_show

FROM_AN_ISSUE = "it comes from an issue"
SKIPPED_APPROVAL = "it was rehearsed, and so skipped an approval"
UNEARNED = "its loop has not earned the right to open ready pull requests"
_WIDTH = 72


def plan_publication(
    loop: Loop,
    admission: Admission,
    analysis: Analysis,
    verification: Verification,
    slot: Slot | None,
    wording: Wording,
    *,
    independent: bool,
    unearned: bool,
) -> Publication:
    candidate, review, settings = analysis.candidate, analysis.review, loop.config.settings
    assert candidate and review and verification.digest == candidate.digest
    verification = _after_review(verification, review)
    reasons = _draft_reasons(admission, analysis, verification, review)
    issue, draft = _issue(admission), bool(reasons) or unearned
    (author, co_author), revision = authors(settings.git), admission.revision
    body = templates.render(
        "pull-request.md.j2",
        loop=loop.name,
        engine=" ".join(filter(None, (loop.engine.name, loop.engine.model))),
        finding=candidate.finding,
        base=candidate.base,
        draft=draft,
        only_reason=UNEARNED if unearned and not reasons else "",
        unapproved=analysis.unapproved,
        issue=issue,
        frozen=admission.issue,
        lead=analysis.lead,
        assignment=admission.assignment,
        assessment=verification.assessment,
        paths=verification.paths,
        gates=[(gate, shlex.join(gate.argv)) for gate in verification.gates],
        review=review.model_copy(update={"reason": safe_to_show(review.reason)}),
        usage=analysis.usage,
        revision=revision,
        verification=verification,
    )
    fallback = f"A change from the {loop.name} loop"
    subject = wording.subject(sanitize.line(candidate.finding.commit_subject, 1_000) or fallback)
    return Publication(
        loop=loop.name,
        slot=slot,
        finding=candidate.finding_id,
        risk=verification.assessment.risk,
        base_branch=admission.base_branch,
        revision=revision,
        issue=issue,
        leads=" ".join(analysis.lead.keys) if analysis.lead else revision.leads if revision else "",
        assignment=admission.assignment.id if admission.assignment else revision.assignment if revision else None,
        proof=verification.proof.status,
        fingerprint=candidate.fingerprint,
        faulty=is_faulty(verification, review),
        # A runner that stops at an old failure can hide a new one.
        mergeable=independent and not draft and not verification.has_failing_tests,
        base=candidate.base,
        patch=candidate.patch,
        author=author,
        planned_at=clock.now(),
        message=_commit_message(subject, candidate.finding, candidate.finding_id, co_author),
        title=wording.title(sanitize.line(candidate.finding.title, 1_000) or fallback, subject),
        body=with_template(body, admission.template, admission.longest_description),
        branch_prefix=settings.git.branch_prefix,
        draft=draft,
        gates=tuple(shlex.join(gate.argv) for gate in verification.gates),
        labels=(settings.label_of(loop.name), *([settings.forge.escalation_label] if draft else [])),
    )


def describe_proposal(
    loop: Loop, admission: Admission, analysis: Analysis, verification: Verification, *, unearned: bool
) -> ChangeDetail:
    candidate, review = analysis.candidate, analysis.review
    assert candidate and review
    verification = _after_review(verification, review)
    reasons = [*_draft_reasons(admission, analysis, verification, review), *([UNEARNED] if unearned else [])]
    return with_facts(describe(candidate.finding_id, loop.name, analysis, verification), draft_reasons=reasons)


def _issue(admission: Admission) -> int | None:
    return admission.issue.number if admission.issue else admission.revision.issue if admission.revision else None


def _draft_reasons(admission: Admission, analysis: Analysis, verification: Verification, review: Review) -> list[str]:
    was_proven = bool(admission.revision and admission.revision.claimed_proof)
    reasons = {
        "it was proven before its revision, and no longer is": was_proven and verification.proof.status != "proven",
        FROM_AN_ISSUE: _issue(admission) is not None,
        SKIPPED_APPROVAL: bool(analysis.unapproved),
    }
    return [*doubts(verification, review), *(reason for reason, applies in reasons.items() if applies)]


def _after_review(verification: Verification, review: Review) -> Verification:
    """A fix that fails for another input is not proven, whatever its own tests show."""
    proof = verification.proof
    if not (proof.status == "proven" and review.test and review.test.result.outcome == "failed"):
        return verification
    reason = f"Its own tests tell the old code from the new, but the reviewer's test fails. {proof.reason}"
    return verification.model_copy(
        update={"proof": proof.model_copy(update={"status": "not_proven", "reason": reason})}
    )


def _commit_message(subject: str, finding: Finding, finding_id: str, co_author: Identity | None) -> str:
    # Indented, the model's lines cannot pass as trailers such as Signed-off-by or Co-authored-by.
    summary = textwrap.fill(
        sanitize.line(finding.summary, 2_000),
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    credit = f"Co-authored-by: {co_author}\n" if co_author else ""
    return f"{subject}\n\n{summary}\n\nTouchstone-Finding: {finding_id}\n{credit}"
