"""Builds prompts from a brief, the loop's settings and the facts of the run."""

import hashlib
import shlex
from collections.abc import Sequence
from string import Template

from touchstone.config.files import BUILTIN, BUILTIN_BRIEFS, LEAD_BRIEF, builtin_text, read_brief, review_brief_path
from touchstone.config.gates import enabled_gates
from touchstone.config.loop import Loop
from touchstone.config.toml.document import plain_text
from touchstone.core.answers import Finding
from touchstone.core.candidate import GateResult, Verification
from touchstone.core.leads import LeadCheck
from touchstone.core.phase_graph import Phase, PhaseGraph
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.pipeline.analyze.excerpt import relevant_part
from touchstone.system import templates

_EARLIER_FINDINGS_SHOWN = 30
_FAILING_TESTS_SHOWN = 8
_FAILURE_CHARACTERS = 12_000
_UNSET = {
    "project": "this repository",
    "protected": "CI definitions, secrets, database migrations and schemas, and the files that instruct agents",
    "ledger": "This project declares no list of known problems.",
    "register": "This project declares no register of accepted exceptions.",
    "naming": "This project declares no naming conventions, so follow those that its code keeps.",
    "rules": "the files that tell contributors and agents how to work here",
    "decisions": "any records of design decisions",
    "spec": "the project's own documentation",
    "writable": "those instruction files",
    "rules_clause": "",
    "loop_brief": "",
}


def brief_of(loop: Loop, admission: Admission, phase: Phase) -> str:
    """The instructions for a phase, before their placeholders are filled."""
    if phase.brief:
        assert admission.graph
        reference, text = phase.brief, admission.graph.texts[phase.brief]
        text = text.replace("$loop_brief", _loop_brief(loop))
    elif phase.output == "verdict":
        path = review_brief_path(loop.settings.brief)
        own = loop.config.files.read(path) if path else None
        return plain_text(own, path) if path and own else builtin_text("review")
    elif assignment := admission.assignment:
        reference, text = LEAD_BRIEF, builtin_text("lead" if assignment.rule else "campaign")
    else:
        reference, text = loop.settings.brief, _loop_brief(loop)
    audits = phase.output == "finding" and reference in (BUILTIN + name for name in BUILTIN_BRIEFS)
    return f"{text}\n{builtin_text('method')}" if audits else text


def digest_of(brief: str) -> str:
    return hashlib.sha256(brief.encode()).hexdigest()[:12]


def follows_loop_brief(graph: PhaseGraph, phase: Phase) -> bool:
    return "$loop_brief" in graph.texts[phase.brief] if phase.brief else phase.output != "verdict"


def whole_loop_brief(loop: Loop, graph: PhaseGraph) -> str:
    """The text that a file would need to stand in for the loop's brief. A built-in audit comes with its method."""
    audits = any(phase.output == "finding" and not phase.brief for phase in graph.file.phases)
    text = _loop_brief(loop)
    return f"{text}\n{builtin_text('method')}" if audits and loop.settings.brief.startswith(BUILTIN) else text


def audit_prompt(
    loop: Loop, admission: Admission, phase: Phase, analysis: Analysis, attachments: Sequence[Section]
) -> str:
    task = (
        templates.render("task.md.j2", gate=None, fault="", revision=admission.revision) if admission.revision else None
    )
    return _writing_prompt(loop, admission, _briefing(loop, admission, phase, analysis), attachments, task)


def repair_prompt(
    loop: Loop, admission: Admission, phase: Phase, analysis: Analysis, fault: GateResult | LeadCheck
) -> str:
    assert analysis.candidate
    finding = analysis.candidate.finding
    if isinstance(fault, LeadCheck):
        task = templates.render("task.md.j2", gate=None, fault=fault.fault, finding=finding)
    else:
        task = _mending_a_gate(fault, finding)
    return _writing_prompt(loop, admission, _briefing(loop, admission, phase, analysis), (), task)


def _mending_a_gate(gate: GateResult, finding: Finding) -> str:
    shown = gate.newly_failing[:_FAILING_TESTS_SHOWN]
    return templates.render(
        "task.md.j2",
        gate=gate,
        command=shlex.join(gate.argv),
        finding=finding,
        failing=[(test.name, relevant_part(test.after, _FAILURE_CHARACTERS // max(2, len(shown)))) for test in shown],
        others=[test.name for test in gate.newly_failing[_FAILING_TESTS_SHOWN:]],
        output="" if shown else relevant_part(gate.output, _FAILURE_CHARACTERS // 2),
    )


def review_prompt(
    loop: Loop, admission: Admission, phase: Phase, analysis: Analysis, diff: str, verification: Verification
) -> str:
    """The reviewer gets the claim, the change, its results and declared inputs, and nothing of the author's session."""
    assert analysis.candidate
    return templates.render(
        "review-prompt.md.j2",
        brief=_briefing(loop, admission, phase, analysis),
        finding=analysis.candidate.finding,
        diff=diff,
        harness=admission.harness,
        verification=verification,
        gates=[(gate, shlex.join(gate.argv)) for gate in verification.gates],
    )


def document_prompt(
    loop: Loop, admission: Admission, phase: Phase, analysis: Analysis, attachments: Sequence[Section]
) -> str:
    assert admission.graph
    return templates.render(
        "document-prompt.md.j2",
        brief=_briefing(loop, admission, phase, analysis),
        phase=phase,
        schema=admission.graph.texts.get(phase.json_schema or ""),
        harness=admission.harness,
        known=[
            earlier.title for earlier in admission.earlier[:_EARLIER_FINDINGS_SHOWN] if not earlier.awaits_a_correct_fix
        ],
        focus=None if analysis.finished_phases else admission.focus,
        attachments=attachments,
    )


def _loop_brief(loop: Loop) -> str:
    return plain_text(read_brief(loop.config.files, loop.settings.brief) or b"", loop.settings.brief)


def _briefing(loop: Loop, admission: Admission, phase: Phase, analysis: Analysis) -> str:
    latest = {artifact.phase: artifact for artifact in analysis.artifacts}
    names = dict.fromkeys([*phase.inputs, *_sent_back_by(phase, analysis)])
    inputs = [latest[name] for name in names if name in latest]
    changed = analysis.candidate is not None and phase.output != "verdict"
    lead = admission.lead
    context = templates.render(
        "context.md.j2",
        issue=admission.issue,
        lead=lead,
        method=builtin_text(f"lead-{lead.source}") if lead and phase.output != "verdict" else "",
        assignment=admission.assignment,
        inputs=inputs,
        phase=phase,
        changed=changed,
    )
    return f"{_filled(brief_of(loop, admission, phase), loop)}\n\n{context}".strip()


def _sent_back_by(phase: Phase, analysis: Analysis) -> list[str]:
    """On a phase's second visit, the phase that sent the run back, whose artifact says why."""
    visits_before = analysis.finished_phases.count(phase.name) - analysis.repairing
    return [analysis.taken[-1].partition(":")[0]] if visits_before else []


def _writing_prompt(
    loop: Loop, admission: Admission, brief: str, attachments: Sequence[Section], task: str | None
) -> str:
    return templates.render(
        "audit-prompt.md.j2",
        brief="\n\n".join(filter(None, (brief, task))),
        targets=loop.targets if loop.config.settings.target else {},
        gates=[(placed.folder, shlex.join(placed.gate.argv)) for placed in enabled_gates(loop.targets)],
        harness=admission.harness,
        policy=loop.policy,
        required=loop.settings.require_change_under,
        focus=None if task else admission.focus,
        keeps_record=loop.engine.spec.keeps_record,
        earlier=admission.earlier[:_EARLIER_FINDINGS_SHOWN],
        attachments=attachments,
        shares_rules=admission.shares_rules,
    )


def _filled(brief: str, loop: Loop) -> str:
    given = {name: text for name, text in loop.settings.context.items() if text.strip() or name not in _UNSET}
    conventions = dict.fromkeys(target.naming for target in loop.targets.values() if target.naming.strip())
    detected = {"naming": "\n".join(conventions)} if conventions else {}
    return Template("\n".join(brief.splitlines())).safe_substitute(_UNSET | detected | given).strip()
