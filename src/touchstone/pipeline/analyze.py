"""Analyze: takes a loop through its phases, each in a fresh copy and a fresh home."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from touchstone.core import limits
from touchstone.core.answers import Finding, NothingFound
from touchstone.core.candidate import Candidate, Review
from touchstone.core.errors import TouchstoneError
from touchstone.core.paths import permits
from touchstone.core.risk import assess
from touchstone.core.usage import Usage
from touchstone.engines.base import Engine, Record
from touchstone.pipeline.attachments import gather_attachments
from touchstone.pipeline.handoffs import Admission, Analysis, Ending
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.prompts import audit_prompt, review_prompt
from touchstone.pipeline.screening import refuse_credentials
from touchstone.pipeline.workbench import Workbench
from touchstone.sandbox.cell import Role
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)


@dataclass
class Analyst:
    """`report` hears of every engine call, however it ended."""

    loop: Loop
    engine: Engine
    bench: Workbench
    admission: Admission
    report: Callable[[str, Record], None]
    spent: Usage = field(default_factory=Usage)

    @contextmanager
    def recording(self, phase: str) -> Iterator[Record]:
        log.info("%s: %s by %s", self.loop.name, phase, self.loop.engine.name)
        record = Record()
        try:
            yield record
        finally:
            self.spent += record.usage
            self.report(phase, record)


def analyze(analyst: Analyst, analysis: Analysis) -> Iterator[Analysis]:
    """Yields after each phase, so that the caller can save what has been paid for."""
    analyst.spent = analysis.usage
    for name, phase in PHASES.items():
        if analysis.ending is None and name not in analysis.finished_phases:
            done = {"finished_phases": (*analysis.finished_phases, name)}
            analysis = analysis.model_copy(update={**phase(analyst, analysis), **done, "usage": analyst.spent})
            yield analysis


def carried_over(saved: Analysis, base: str, mirror: Mirror) -> Analysis:
    """Work from an earlier wake stands only if its patch still applies. It is then verified on today's base."""
    if saved.base == base:
        return saved
    if saved.candidate is None or not mirror.applies(base, saved.candidate.patch):
        return Analysis(base=base)
    return saved.model_copy(update={"base": base, "candidate": saved.candidate.model_copy(update={"base": base})})


def _audit(analyst: Analyst, _: Analysis) -> dict[str, Candidate | Ending]:
    loop, bench, base = analyst.loop, analyst.bench, analyst.admission.base
    prompt = audit_prompt(loop, analyst.admission, gather_attachments(loop, bench, base))
    with bench.copy(base) as copy:
        with bench.cell(copy, Role.AGENT) as cell, analyst.recording("audit") as record:
            answer = analyst.engine.audit(prompt, cell, record)
        if isinstance(answer, NothingFound):
            return {"ending": Ending(reason="nothing-found", detail=answer.summary)}
        changes = Changes(bench.mirror, base, copy.final_tree())
    if not changes.files:
        if answer:
            raise TouchstoneError("contract-inconclusive", "the engine reported a finding, but changed no file")
        return {"ending": Ending(reason="nothing-found", detail="the command changed no file")}
    finding = answer or _unexplained(loop)
    refuse_credentials(changes, finding)
    candidate = Candidate(base=base, patch=changes.patch(), finding=finding)
    ending = _reason_to_drop(candidate, changes, analyst)
    return {"ending": ending} if ending else {"candidate": candidate}


def _unexplained(loop: Loop) -> Finding:
    title = f"Apply the fixes of the {loop.name} loop"
    summary = "The loop's command made this change, and gave no description of it."
    rationale = "The repository's configuration runs this command on a schedule."
    return Finding(
        status="proposed", risk="low", title=title, commit_subject=title, summary=summary, rationale=rationale
    )


def _reason_to_drop(candidate: Candidate, changes: Changes, analyst: Analyst) -> Ending | None:
    required = analyst.loop.settings.require_change_under
    if required and not any(permits(required, change.path) for change in changes.files):
        return Ending(reason="outside-scope", detail=f"the change has no file under {', '.join(required)}")
    earlier = analyst.admission.earlier.get(candidate.finding_id)
    # What was merged is in the base, so the same edit is now somewhere else.
    if earlier and earlier.state not in ("merged", "failed"):
        detail = f'the same change was already proposed, as "{earlier.title}"'
        return Ending(reason="already-proposed", detail=detail, finding=candidate.finding_id)
    return None


def _review(analyst: Analyst, analysis: Analysis) -> dict[str, Review]:
    loop, bench, candidate = analyst.loop, analyst.bench, analysis.candidate
    assert candidate
    changes = Changes.of_patch(bench.mirror, candidate.base, candidate.patch)
    diff = changes.readable_diff()
    if reason := _reason_to_skip_review(analyst, candidate, changes, diff):
        return {"review": Review(verdict="skipped", reason=reason)}
    with (
        bench.copy(candidate.base, changes.tree, installed=False) as copy,
        bench.cell(copy, Role.AGENT, writable=False) as cell,
        analyst.recording("review") as record,
    ):
        verdict = analyst.engine.review(review_prompt(loop, analyst.admission, candidate.finding, diff), cell, record)
    return {"review": Review(verdict=verdict.verdict, reason=verdict.reason)}


def _reason_to_skip_review(analyst: Analyst, candidate: Candidate, changes: Changes, diff: str) -> str | None:
    if assess(candidate.finding.risk, changes.files, analyst.loop.policy).risk != "low":
        return "Only low-risk changes are reviewed by an agent. This one is for a person."
    if not analyst.engine.can_review:
        return "The engine has no reviewer."
    if len(diff) > limits.REVIEW_CHARACTERS:
        return f"The diff is too large to review: {len(diff):,} characters, over {limits.REVIEW_CHARACTERS:,}."
    if b"\nGIT binary patch\n" in candidate.patch:
        return "The change holds a binary file, which a reviewer cannot read."
    return None


PHASES: dict[str, Callable[[Analyst, Analysis], dict[str, Candidate | Ending] | dict[str, Review]]] = {
    "audit": _audit,
    "review": _review,
}
