"""Analyze: takes a loop through its phases, each in a fresh copy and a fresh home."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from touchstone.core import limits
from touchstone.core.answers import Finding, NothingFound
from touchstone.core.candidate import Candidate, Review
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.usage import Usage
from touchstone.engines.base import Engine, Record
from touchstone.pipeline.authoring import candidate_of, reason_to_drop, unexplained
from touchstone.pipeline.handoffs import Admission, Analysis, Ending
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.prompts import audit_prompt, repair_prompt, review_prompt
from touchstone.pipeline.screening import assessment_of
from touchstone.pipeline.verify import failing_gate
from touchstone.pipeline.workbench import Workbench
from touchstone.sandbox.cell import Role
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
Conclusions = dict[str, Candidate | Ending | Review | None]


@dataclass
class Analyst:
    """`engine` gives one that is held to what is left of the budget. `report` hears of every call, however it ended."""

    loop: Loop
    engine: Callable[[], Engine]
    bench: Workbench
    admission: Admission
    attachments: Sequence[tuple[str, str]]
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

    def write(self, phase: str, prompt: str, start: str | None) -> tuple[Finding | NothingFound | None, Changes]:
        """Let the engine work on the base, or on the tree `start`. If it found nothing, its edits are dropped."""
        bench, base, engine = self.bench, self.admission.base, self.engine()
        with bench.copy(base, start) as copy:
            with bench.cell(copy, Role.AGENT) as cell, self.recording(phase) as record:
                answer = engine.audit(prompt, cell, record)
            tree = start or base if isinstance(answer, NothingFound) else copy.final_tree()
        return answer, Changes(bench.mirror, base, tree)

    def conclude(self, changes: Changes, finding: Finding) -> Conclusions:
        candidate = candidate_of(changes, finding, self.admission.revision)
        ending = reason_to_drop(candidate, changes, self.loop, self.admission, self.bench.mirror)
        return {"candidate": None if ending else candidate, "ending": ending}


def is_finished(analysis: Analysis) -> bool:
    return analysis.ending is not None or len(analysis.finished_phases) == len(PHASES)


def next_phase(analyst: Analyst, analysis: Analysis) -> Analysis:
    """One at a time, so that the caller can save what has been paid for."""
    name = list(PHASES)[len(analysis.finished_phases)]
    conclusions = PHASES[name](analyst, analysis)
    done = {"finished_phases": (*analysis.finished_phases, name), "usage": analysis.usage + analyst.spent}
    return analysis.model_copy(update={**conclusions, **done})


def carried_over(saved: Analysis, base: str, mirror: Mirror) -> Analysis:
    """Work from an earlier wake stands only if its patch still applies. It is then verified on today's base."""
    if saved.base == base:
        return saved
    if saved.candidate is None or not mirror.applies(base, saved.candidate.patch):
        return Analysis(base=base)
    return saved.model_copy(update={"base": base, "candidate": saved.candidate.model_copy(update={"base": base})})


def _audit(analyst: Analyst, _: Analysis) -> Conclusions:
    loop, revision = analyst.loop, analyst.admission.revision
    prompt = audit_prompt(loop, analyst.admission, analyst.attachments)
    answer, changes = analyst.write("audit", prompt, revision.tree if revision else None)
    if isinstance(answer, NothingFound):
        return {"ending": Ending(reason="nothing-found", detail=answer.summary)}
    if not changes.files or (revision and changes.tree == revision.tree):
        if answer:
            raise TouchstoneError("contract-inconclusive", "the engine reported a finding, but changed no file")
        return {"ending": Ending(reason="nothing-found", detail="the command changed no file")}
    return analyst.conclude(changes, answer or unexplained(loop, revision))


def _repair(analyst: Analyst, analysis: Analysis) -> Conclusions:
    """One chance, before the review, so that a reviewer reads only the final change. Verify has the last word."""
    loop, bench, candidate = analyst.loop, analyst.bench, analysis.candidate
    assert candidate
    if (gate := failing_gate(loop, bench, candidate)) is None:
        return {}
    unrepaired: Conclusions = {"review": Review(verdict="skipped", reason="A gate failed before the review.")}
    start = bench.mirror.tree_with_patch(candidate.base, candidate.patch)
    try:
        answer, changes = analyst.write(
            "repair", repair_prompt(loop, analyst.admission, candidate.finding, gate), start
        )
    except TouchstoneError as error:
        if isinstance(error, Transient):
            raise
        log.info("%s: the repair failed: %s", loop.name, error)
        return unrepaired
    if isinstance(answer, NothingFound) or changes.tree == start or not changes.files:
        return unrepaired
    return analyst.conclude(changes, answer or candidate.finding)


def _review(analyst: Analyst, analysis: Analysis) -> Conclusions:
    loop, bench, candidate = analyst.loop, analyst.bench, analysis.candidate
    assert candidate
    if analysis.review:
        return {}
    changes = Changes.of_patch(bench.mirror, candidate.base, candidate.patch)
    diff = changes.readable_diff()
    if reason := _reason_to_skip_review(loop, candidate, changes, diff):
        return {"review": Review(verdict="skipped", reason=reason)}
    engine = analyst.engine()
    if not engine.can_review:
        return {"review": Review(verdict="skipped", reason="The engine has no reviewer.")}
    with (
        bench.copy(candidate.base, changes.tree, installed=False) as copy,
        bench.cell(copy, Role.AGENT, writable=False) as cell,
        analyst.recording("review") as record,
    ):
        verdict = engine.review(review_prompt(loop, analyst.admission, candidate.finding, diff), cell, record)
    return {"review": Review(verdict=verdict.verdict, reason=verdict.reason)}


def _reason_to_skip_review(loop: Loop, candidate: Candidate, changes: Changes, diff: str) -> str | None:
    if assessment_of(loop, changes, candidate.finding).risk != "low":
        return "Only low-risk changes are reviewed by an agent. This one is for a person."
    if len(diff) > limits.REVIEW_CHARACTERS:
        return f"The diff is too large to review: {len(diff):,} characters, over {limits.REVIEW_CHARACTERS:,}."
    if b"\nGIT binary patch\n" in candidate.patch:
        return "The change holds a binary file, which a reviewer cannot read."
    return None


PHASES: dict[str, Callable[[Analyst, Analysis], Conclusions]] = {"audit": _audit, "repair": _repair, "review": _review}
