"""Runs one phase, which makes a change, repairs it, reviews it or writes a document, and chooses the next."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from touchstone.core.answers import Finding, NothingFound
from touchstone.core.candidate import Candidate, GateResult, Review
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.core.lazy import LazyModule
from touchstone.core.leads import LeadCheck
from touchstone.core.phase_graph import REPAIR, Phase, PhaseGraph, Transition
from touchstone.core.run_state import Analysis, Artifact, Ending
from touchstone.pipeline.analyze import prompts
from touchstone.pipeline.analyze.authoring import candidate_of, noting_left_out, reason_to_drop, unexplained
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.analyze.review import review_of, text_of_review
from touchstone.pipeline.leads.verification import lead_check
from touchstone.pipeline.verify.checks import failing_gate, is_refused
from touchstone.pipeline.verify.screening import refuse_credentials_in
from touchstone.ports import engine_answers
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
Conclusions = Mapping[str, Candidate | Ending | Review | None]
if TYPE_CHECKING:
    from touchstone.config.phases import json_artifacts
else:
    json_artifacts = LazyModule("touchstone.config.phases.json_artifacts")

_LONGEST = 100_000
_FENCED = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]+(.*)$", re.MULTILINE)
_UNREVIEWED = Review(verdict="skipped", reason="No phase of the pipeline reviewed this change.")


@dataclass(frozen=True)
class PhaseEnd:
    """A phase's result. `conclusions` replace those fields of the analysis; `approval` asks for a person."""

    outcome: str
    artifact: str = ""
    conclusions: Conclusions = field(default_factory=dict)
    approval: str | None = None


def _finding(context: PhaseContext, phase: Phase, analysis: Analysis) -> PhaseEnd:
    prompt = prompts.audit_prompt(context.loop, context.admission, phase, analysis, context.sections)
    answer, changes = _write(context, phase, phase.name, prompt, analysis)
    if isinstance(answer, NothingFound):
        return PhaseEnd("none", answer.summary)
    if answer and changes is None and (earlier := analysis.candidate):
        changes = Changes.of_patch(context.workspace.mirror, earlier.base, earlier.patch)
    if changes is None or not changes.files:
        if answer:
            raise TouchstoneError("contract-inconclusive", "the engine reported a finding, but changed no file")
        return PhaseEnd("none", "the command changed no file")
    finding = answer or unexplained(context.loop, context.admission)
    return PhaseEnd("proposed", _text_of_finding(finding), _concluded(context, analysis, changes, finding))


def repair(context: PhaseContext, phase: Phase, analysis: Analysis) -> PhaseEnd:
    """If a gate fails or the lead is not fixed, let the engine try once to mend that. The review comes after."""
    loop, candidate = context.loop, analysis.candidate
    assert candidate
    if (fault := _fault_of(context, candidate)) is None:
        return PhaseEnd("proposed")
    unrepaired = PhaseEnd(
        "proposed", "", {"review": Review(verdict="skipped", reason="A check failed before the review.")}
    )
    try:
        answer, changes = _write(
            context, phase, REPAIR, prompts.repair_prompt(loop, context.admission, phase, analysis, fault), analysis
        )
    except TouchstoneError as error:
        if isinstance(error, Transient | Blocked):
            raise
        log.info("%s: the repair failed: %s", loop.name, error)
        return unrepaired
    if isinstance(answer, NothingFound) or changes is None or not changes.files:
        return unrepaired
    finding = answer or candidate.finding
    return PhaseEnd("proposed", _text_of_finding(finding), _concluded(context, analysis, changes, finding))


def _fault_of(context: PhaseContext, candidate: Candidate) -> GateResult | LeadCheck | None:
    if gate := failing_gate(context.loop, context.baseline, candidate):
        return gate
    if context.admission.lead is None or is_refused(context.loop, context.baseline, candidate):
        return None
    check = lead_check(context.finder, context.admission, candidate)
    return check if check and check.fault else None


def _verdict(context: PhaseContext, phase: Phase, analysis: Analysis) -> PhaseEnd:
    review = review_of(context, phase, analysis)
    # A second opinion on the same patch cannot undo a rejection.
    standing = analysis.review if analysis.review and analysis.review.verdict == "reject" else review
    return PhaseEnd(review.verdict, text_of_review(review), {"review": standing})


def _document(context: PhaseContext, phase: Phase, analysis: Analysis) -> PhaseEnd:
    loop, start = context.loop, context.tree_before(analysis)
    prompt = prompts.document_prompt(loop, context.admission, phase, analysis, context.sections)
    with context.workspace.built_copy(context.admission.base, start) as copy:
        with context.calling(phase.name, phase, copy) as (engine, session, record):
            raw = engine.compose(prompt, engine_answers.document_schema(phase), session, record)
        changes = context.changes_allowed(phase, start, copy)
    answer = engine_answers.parse_document(raw, phase)
    refuse_credentials_in(answer.artifact, f"the artifact of {phase.name}")
    if answer.stop:
        raise Blocked("phase-stopped", f"{phase.name} stopped the run ({answer.stop}): {answer.artifact}")
    schema = context.graph.texts[phase.json_schema] if phase.json_schema else "{}" if phase.output == "json" else None
    if fault := artifact_fault(answer.artifact, phase.required_headings, schema):
        raise Blocked("artifact-invalid", f"the artifact of {phase.name} is refused: {fault}")
    conclusions: Conclusions = {}
    if changes:
        finding = analysis.candidate.finding if analysis.candidate else _of_document(context, phase, answer.artifact)
        conclusions = _concluded(context, analysis, changes, finding) if changes.files else {"candidate": None}
    approval = answer.approval and f"{phase.name} asks for approval ({answer.approval})"
    return PhaseEnd(answer.outcome, answer.artifact, conclusions, approval)


def _write(
    context: PhaseContext, phase: Phase, name: str, prompt: str, analysis: Analysis
) -> tuple[Finding | NothingFound | None, Changes | None]:
    """Let the engine edit a copy. If it found nothing its edits are dropped, but a read-only phase is still checked."""
    start = context.tree_before(analysis)
    with context.workspace.built_copy(context.admission.base, start) as copy:
        with context.calling(name, phase, copy) as (engine, session, record):
            answer = engine.audit(prompt, session, record)
        if isinstance(answer, NothingFound) and phase.mutation == "repository-write":
            return answer, None
        return answer, context.changes_allowed(phase, start, copy)


def _concluded(context: PhaseContext, analysis: Analysis, changes: Changes, finding: Finding) -> Conclusions:
    """Make the changes the run's candidate. An earlier review is kept only if the patch is the same."""
    candidate = candidate_of(changes, noting_left_out(finding, context.left_out), context.admission.revision)
    ending = reason_to_drop(candidate, changes, context.loop, context.admission, context.workspace.mirror)
    same_patch = analysis.candidate is not None and analysis.candidate.patch == candidate.patch
    return {
        "candidate": None if ending else candidate,
        "ending": ending,
        "review": analysis.review if same_patch else None,
    }


def _of_document(context: PhaseContext, phase: Phase, text: str) -> Finding:
    """A finding for the edits of a phase that wrote a document. Nobody rated them, so the risk is medium."""
    rationale = f"The {phase.name} phase of the loop's pipeline made this change."
    return unexplained(context.loop, context.admission).model_copy(
        update={"risk": "medium", "summary": text, "rationale": rationale}
    )


def _text_of_finding(finding: Finding) -> str:
    shown = finding.without_quoted_defect()
    return f"{shown.title}\n\n{shown.summary}\n\n{shown.rationale}"


OUTPUTS: Mapping[str, Callable[[PhaseContext, Phase, Analysis], PhaseEnd]] = {
    "finding": _finding,
    "verdict": _verdict,
    "markdown": _document,
    "json": _document,
}


def artifact_fault(text: str, headings: Sequence[str], schema: str | None) -> str | None:
    if not text.strip() or len(text) > _LONGEST:
        return f"it must have from 1 to {_LONGEST:,} characters"
    if schema is not None:
        return json_artifacts.document_fault(text, schema)
    filled = _filled_headings(_FENCED.sub("code", text))
    lacking = [heading for heading in headings if _plain(heading) not in filled]
    return f'it has nothing under a heading "{lacking[0]}"' if lacking else None


def _filled_headings(text: str) -> set[str]:
    found, filled = list(_HEADING.finditer(text)), set()
    for index, heading in enumerate(found):
        end = next((later.start() for later in found[index + 1 :] if len(later[1]) <= len(heading[1])), len(text))
        if text[heading.end() : end].strip():
            filled.add(_plain(heading[2]))
    return filled


def _plain(heading: str) -> str:
    return heading.strip("#*: \t\r").casefold()


def is_finished(analysis: Analysis) -> bool:
    return analysis.ending is not None or analysis.concluded


def next_phase(context: PhaseContext, analysis: Analysis) -> Analysis:
    """Run one phase and choose the next. The caller saves the result, as it has been paid for."""
    graph = context.graph
    phase = graph.phase(analysis.at)
    end = repair(context, phase, analysis) if analysis.repairing else OUTPUTS[phase.output](context, phase, analysis)
    artifacts = [Artifact(phase=phase.name, text=end.artifact)] if end.artifact else []
    may_repair = phase.output == "finding" and end.outcome == "proposed" and phase.repair
    done = {
        "finished_phases": (*analysis.finished_phases, REPAIR if analysis.repairing else phase.name),
        "artifacts": (*analysis.artifacts, *artifacts),
        "usage": analysis.usage + context.spent,
        "repairing": may_repair and not analysis.repairing,
    }
    after = analysis.model_copy(update={**end.conclusions, **done})
    return after if after.ending or after.repairing else _after_transition(after, graph, phase, end)


def carried_over(saved: Analysis, base: str, graph: PhaseGraph, mirror: Mirror) -> Analysis:
    """The analysis to go on from: the saved one if its patch applies to today's base, and otherwise a new one."""
    fresh = Analysis(base=base, graph_digest=graph.digest)
    if not saved.finished_phases:
        return fresh
    if saved.graph_digest != graph.digest:
        raise Blocked("pipeline-changed", "the pipeline changed during this run, which is dropped; run the loop again")
    if saved.base == base:
        return saved
    if saved.ending or (saved.candidate and not mirror.applies(base, saved.candidate.patch)):
        return fresh
    return saved.model_copy(
        update={"base": base, "candidate": saved.candidate and saved.candidate.model_copy(update={"base": base})}
    )


def _after_transition(analysis: Analysis, graph: PhaseGraph, phase: Phase, end: PhaseEnd) -> Analysis:
    way = next(transition for transition in phase.transitions if transition.outcome == end.outcome)
    taken = (*analysis.taken, f"{phase.name}:{way.outcome}")
    waiting = end.approval or (f"the pipeline pauses after {phase.name}" if way.pause else None)
    if way.target:
        _check_bounds(analysis, taken, way, graph.phase(way.target))
        return analysis.model_copy(update={"at": way.target, "taken": taken, "waiting": waiting})
    if analysis.candidate and way.publish:
        return analysis.model_copy(
            update={"concluded": True, "review": analysis.review or _UNREVIEWED, "waiting": waiting}
        )
    if phase.output == "finding" and way.outcome == "none":
        ending = Ending(reason="nothing-found", detail=end.artifact)
    else:
        ending = Ending(reason="pipeline-ended", detail=f"{phase.name} ended as {way.outcome}: {end.artifact}")
    return analysis.model_copy(update={"ending": ending})


def _check_bounds(analysis: Analysis, taken: tuple[str, ...], way: Transition, target: Phase) -> None:
    if way.max_traversals and taken.count(taken[-1]) > way.max_traversals:
        raise Blocked("cycle-exhausted", f"{taken[-1]} has been taken its {way.max_traversals} times")
    if target.max_visits and analysis.finished_phases.count(target.name) >= target.max_visits:
        raise Blocked("cycle-exhausted", f"{target.name} has had its {target.max_visits} visits")
