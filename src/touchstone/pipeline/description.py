"""Describes a change for its page on the dashboard, with credentials removed."""

import re
import shlex
from typing import Any

from touchstone.core import credentials, sanitize
from touchstone.core.candidate import GateResult, Review, Verification
from touchstone.core.reporting.change import DIFF_BYTES, DIFF_IS_CUT, ChangeDetail
from touchstone.core.run_state import Analysis
from touchstone.system import secrets

_BINARY_DATA = re.compile(rb"^GIT binary patch\n(?:(?!diff --git ).*\n)*", re.MULTILINE)
# In a diff each line of a key has a prefix, so the key no longer has its usual shape.
_KEY_LINES = re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*\n)(?:[-+ ][\t A-Za-z0-9+/=]{16,}\r?\n)+")


def describe(name: str, loop: str, analysis: Analysis, verification: Verification | None = None) -> ChangeDetail:
    """What the phases and the gates found. What becomes of the change afterwards is in the ledger."""
    facts: dict[str, object] = {
        "documents": _documents(analysis),
        "review": analysis.review and _review(analysis.review),
        "tokens": analysis.usage.tokens,
        "cost_usd": analysis.usage.cost_usd,
    }
    if candidate := analysis.candidate:
        facts |= candidate.finding.model_dump(include={"title", "summary", "rationale", "risk"})
        facts |= {"base": candidate.base, "diff": shown_diff(candidate.patch)}
    if verification:
        proof = verification.proof
        broken = [{"name": test.name, "output": test.after} for test in proof.broken]
        facts |= verification.assessment.model_dump(include={"risk", "escalations"})
        checks = list(map(_check, verification.gates))
        if analysis.lead and verification.lead:
            outcome = "not-judged" if verification.lead.doubts else "passed"
            checks.insert(0, {"command": analysis.lead.title, "outcome": outcome, "target": "its lead", "failing": ""})
        facts |= {"proof": proof.model_dump() | {"broken": broken}, "checks": checks}
    return with_facts(ChangeDetail(id=name, loop=loop, title=""), **facts)


def with_facts(change: ChangeDetail, **facts: object) -> ChangeDetail:
    """Texts are redacted before they are cut, as a part of a secret would not be recognised."""
    return ChangeDetail.model_validate(dict(change) | _redacted(facts))


def shown_diff(patch: bytes) -> str:
    """Without binary data. Unprintable characters are escaped, not dropped, as they are part of the change."""
    whole = _BINARY_DATA.sub(b"Binary file\n", patch)
    start = whole[: whole.rfind(b"\n", 0, DIFF_BYTES) + 1] if len(whole) > DIFF_BYTES else whole
    text = _KEY_LINES.sub(r"\1 <redacted>\n", start.decode(errors="backslashreplace"))
    text = credentials.redact(text, secrets.known())
    shown = re.sub(r"[^\t\n -~]", lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)
    return shown if start is whole else shown + DIFF_IS_CUT


def _documents(analysis: Analysis) -> list[dict[str, str]]:
    """The last two phases' documents. The finding and the review are artifacts too, and have their own places."""
    shown: tuple[str, ...] = (analysis.review.reason,) if analysis.review else ()
    if analysis.candidate:
        shown += (f"{analysis.candidate.finding.title}\n\n",)
    latest = {artifact.phase: artifact.text for artifact in analysis.artifacts}
    others = ((phase, text) for phase, text in latest.items() if not text.startswith(shown))
    return [{"phase": phase, "text": text} for phase, text in others][-2:]


def _review(review: Review) -> dict[str, str]:
    said = {"verdict": review.verdict, "reason": review.reason}
    if test := review.test:
        said |= {"test_path": test.path, "test_text": test.text}
        said |= {"test_outcome": test.result.outcome, "test_output": test.result.output}
    return said


def _check(gate: GateResult) -> dict[str, str]:
    failing = sanitize.first_few(gate.failing, 3)
    return {"command": shlex.join(gate.argv), "outcome": gate.outcome, "target": gate.target, "failing": failing}


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(each) for each in value]
    return secrets.safe_to_show(value) if isinstance(value, str) else value
