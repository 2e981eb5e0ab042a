"""The review: a second agent reads a checked change, and the runner runs the test that it offers."""

import difflib
import posixpath

from touchstone.core import limits, sanitize
from touchstone.core.answers import OfferedTest, Verdict
from touchstone.core.candidate import Candidate, ExtraTest, Review, ReviewerTest
from touchstone.core.credentials import find_credentials
from touchstone.core.errors import Blocked
from touchstone.core.phase_graph import Phase
from touchstone.core.run_state import Analysis
from touchstone.pipeline.analyze import prompts
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.leads.verification import with_lead_and_rule
from touchstone.pipeline.verify.checks import check_candidate, try_test
from touchstone.system import secrets
from touchstone.system.changes import Changes

_SHOWN_CHARACTERS = 4_000
_PATH_CHARACTERS = 200
_HIGH_RISK = "A high-risk change is not reviewed by an agent. It is for a person."
# The causes for which the verify stage will refuse this patch, and a later phase may still mend it.
_REFUSALS = ("safety-gate", "proof-required", "lead-not-fixed")


def review_of(context: PhaseContext, phase: Phase, analysis: Analysis) -> Review:
    """The gates and the proof run first, so that no review is paid for on a change that they refuse."""
    loop, workspace, candidate = context.loop, context.workspace, analysis.candidate
    if candidate is None:
        return _skipped("There is no change to review.")
    if analysis.review and analysis.review.verdict == "skipped":
        return analysis.review
    changes = Changes.of_patch(workspace.mirror, candidate.base, candidate.patch)
    diff = changes.readable_diff()
    if reason := _reason_to_skip(candidate, diff):
        return _skipped(reason)
    if not context.engine().can_review:
        return _skipped("The engine has no reviewer.")
    try:
        verification = check_candidate(loop, context.baseline, candidate, lead=context.admission.lead)
        verification = with_lead_and_rule(verification, context.finder, context.admission, candidate)
    except Blocked as refusal:
        if refusal.cause not in _REFUSALS:
            raise
        return _skipped("A check refused the change before the review.")
    if verification.assessment.risk == "high":
        return _skipped(_HIGH_RISK)
    prompt = prompts.review_prompt(loop, context.admission, phase, analysis, diff, verification)
    with (
        workspace.built_copy(candidate.base, changes.tree) as copy,
        context.calling(phase.name, phase, copy) as (engine, session, record),
    ):
        verdict = engine.review(prompt, session, record)
    test = _tried(context, candidate, changes.tree, verdict.test) if verdict.test else None
    return publishable(_concluded(verdict, test))


def publishable(review: Review) -> Review:
    """The review, with its test's texts shortened and free of the credentials that this process knows."""
    if (test := review.test) is None:
        return review
    result = test.result.model_copy(update={"output": _shown(test.result.output, _SHOWN_CHARACTERS)})
    path, text = _shown(test.path, _PATH_CHARACTERS), _shown(test.text, _SHOWN_CHARACTERS)
    return review.model_copy(update={"test": ReviewerTest(path=path, text=text, result=result)})


def text_of_review(review: Review) -> str:
    """The reason, and the test if it failed: what a later phase needs to mend the change."""
    test = review.test
    if test is None or test.result.outcome != "failed":
        return review.reason
    return f"{review.reason}\n\nThe reviewer's test, {test.path}:\n\n{test.text}\n\nIt failed:\n\n{test.result.output}"


def _reason_to_skip(candidate: Candidate, diff: str) -> str | None:
    if candidate.finding.risk == "high":
        return _HIGH_RISK
    if len(diff) > limits.REVIEW_CHARACTERS:
        return f"The diff is too large to review: {len(diff):,} characters, over {limits.REVIEW_CHARACTERS:,}."
    if b"\nGIT binary patch\n" in candidate.patch:
        return "The change holds a binary file, which a reviewer cannot read."
    return None


def _concluded(verdict: Verdict, test: ReviewerTest | None) -> Review:
    if test and test.result.outcome == "failed" and verdict.verdict == "approve":
        reason = f"The reviewer approved, but its own test fails on this change. It wrote: {verdict.reason}"
        return Review(verdict="reject", reason=reason, test=test)
    return Review(verdict=verdict.verdict, reason=verdict.reason, test=test)


def _tried(context: PhaseContext, candidate: Candidate, tree: str, test: OfferedTest) -> ReviewerTest:
    path, mirror = posixpath.normpath(test.path), context.workspace.mirror
    if fault := _fault_of(path, test.content):
        return ReviewerTest(path=path, text="", result=ExtraTest(outcome="not-run", output=fault))
    old = (mirror.read_file(tree, path) or b"").decode("utf-8-sig", "replace")
    known = secrets.known()
    if find_credentials(test.content, known) - find_credentials(old, known):
        return ReviewerTest(path=path, text="", result=ExtraTest(outcome="not-run", output="It held a credential."))
    result = try_test(context.loop, context.baseline, candidate, path, test.content)
    edit = difflib.unified_diff(old.splitlines(), test.content.splitlines(), path, path, lineterm="")
    return ReviewerTest(path=path, text="\n".join(edit) if old else test.content, result=result)


def _fault_of(path: str, content: str) -> str | None:
    outside = {"", ".", "..", ".git"}.intersection(path.lower().split("/"))
    if outside or len(path) > _PATH_CHARACTERS or not path.isprintable():
        return "Its path does not name a file from the repository's root."
    if not content.strip() or len(content) > limits.REVIEWER_TEST_CHARACTERS:
        return f"A test must have from 1 to {limits.REVIEWER_TEST_CHARACTERS:,} characters."
    return None


def _shown(text: str, limit: int) -> str:
    return sanitize.shorten(secrets.safe_to_show(text), limit)


def _skipped(reason: str) -> Review:
    return Review(verdict="skipped", reason=reason)
