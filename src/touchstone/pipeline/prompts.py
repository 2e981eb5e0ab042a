"""Builds prompts from a brief, the loop's settings and the facts of the run."""

import shlex
from collections.abc import Sequence
from itertools import islice
from string import Template

from touchstone.config.briefs import BUILTIN, builtin_text, read_brief, review_brief_path
from touchstone.core.answers import Finding
from touchstone.core.candidate import GateResult
from touchstone.core.coverage import FOCUS_FILES
from touchstone.pipeline.gates import enabled_gates
from touchstone.pipeline.handoffs import Admission
from touchstone.pipeline.loop import Loop
from touchstone.system import templates

_EARLIER_FINDINGS_SHOWN = 30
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
}


def audit_prompt(loop: Loop, admission: Admission, attachments: Sequence[tuple[str, str]]) -> str:
    task = templates.render("task.md.j2", gate=None, revision=admission.revision) if admission.revision else None
    return _writing_prompt(loop, admission, attachments, task)


def repair_prompt(loop: Loop, admission: Admission, finding: Finding, gate: GateResult) -> str:
    task = templates.render("task.md.j2", gate=gate, command=shlex.join(gate.argv), finding=finding)
    return _writing_prompt(loop, admission, (), task)


def _writing_prompt(loop: Loop, admission: Admission, attachments: Sequence[tuple[str, str]], task: str | None) -> str:
    brief = (read_brief(loop.config.files, loop.settings.brief) or b"").decode("utf-8-sig")
    if loop.settings.brief.startswith(BUILTIN):
        brief += "\n" + builtin_text("method")
    return templates.render(
        "audit-prompt.md.j2",
        brief="\n\n".join(filter(None, (_filled(brief, loop), task))),
        targets=loop.targets if loop.config.settings.target else {},
        gates=[(placed.folder, shlex.join(placed.gate.argv)) for placed in enabled_gates(loop.targets)],
        harness=admission.harness,
        policy=loop.policy,
        required=loop.settings.require_change_under,
        focus=list(islice(admission.focus.files, FOCUS_FILES)) if admission.focus and not task else [],
        earlier=admission.earlier[:_EARLIER_FINDINGS_SHOWN],
        attachments=attachments,
    )


def review_prompt(loop: Loop, admission: Admission, finding: Finding, diff: str) -> str:
    """The reviewer gets the claim and the change, and nothing of the author's session."""
    path = review_brief_path(loop.settings.brief)
    own = loop.config.files.read(path) if path else None
    brief = own.decode("utf-8-sig") if own else builtin_text("review")
    return templates.render(
        "review-prompt.md.j2", brief=_filled(brief, loop), finding=finding, diff=diff, harness=admission.harness
    )


def _filled(brief: str, loop: Loop) -> str:
    given = {name: text for name, text in loop.settings.context.items() if text.strip() or name not in _UNSET}
    conventions = dict.fromkeys(target.naming for target in loop.targets.values() if target.naming.strip())
    detected = {"naming": "\n".join(conventions)} if conventions else {}
    return Template("\n".join(brief.splitlines())).safe_substitute(_UNSET | detected | given).strip()
