"""The details of a saved run, as `touchstone inspect` shows them."""

import shlex
import textwrap
from collections.abc import Iterator

from touchstone.core import sanitize
from touchstone.core.answers import Finding, Value
from touchstone.core.candidate import GateResult, Proof, Review
from touchstone.core.patches.risk import Assessment
from touchstone.core.run_state import Artifact
from touchstone.core.usage import Usage
from touchstone.pipeline.verify.screening import assessment_of
from touchstone.state.saved_runs import SavedRun
from touchstone.state.store import Store
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror


class RunDetails(Value):
    """A field is None if that step has not happened on this machine."""

    id: str
    loop: str
    origin: str
    imported: bool
    base: str | None
    issue: str | None
    waiting_for: str | None
    skipped_approvals: tuple[str, ...]
    pull_request: str | None
    finding: Finding | None
    assessment: Assessment | None
    review: Review | None
    gates: tuple[GateResult, ...] | None
    proof: Proof | None
    usage: Usage
    artifacts: tuple[Artifact, ...]
    diff: str | None


def details_of(store: Store, run: SavedRun) -> RunDetails:
    state, analysis, verification = run.state, run.state.analysis, run.verification
    candidate, record = analysis.candidate, store.ledger.finding(run.id)
    return RunDetails(
        id=run.id,
        loop=state.job.loop,
        origin=run.origin,
        imported=state.imported,
        base=analysis.base,
        issue=state.issue.url if state.issue else None,
        waiting_for=analysis.waiting,
        skipped_approvals=analysis.unapproved,
        pull_request=record.url if record else None,
        finding=candidate.finding if candidate else None,
        assessment=verification.assessment if verification else _assessment(store, run),
        review=analysis.review,
        gates=verification.gates if verification else None,
        proof=verification.proof if verification else None,
        usage=analysis.usage,
        artifacts=analysis.artifacts,
        diff=candidate.patch.decode(errors="backslashreplace") if candidate else None,
    )


def _assessment(store: Store, run: SavedRun) -> Assessment | None:
    """Assess the patch's risk, if its base commit is in the mirror. This runs none of the repository's code."""
    repository, name, candidate = store.repository, run.state.job.loop, run.state.analysis.candidate
    mirror = Mirror(repository.state.mirror)
    if not (candidate and name in repository.settings.loop and mirror.resolve(candidate.base)):
        return None
    if not mirror.applies(candidate.base, candidate.patch):
        return None
    changes = Changes.of_patch(mirror, candidate.base, candidate.patch)
    return assessment_of(repository.loop(name), changes, candidate.finding)


def format_details(details: RunDetails) -> str:
    """The details as text. What models and tools wrote is quoted, so that it cannot pass for Touchstone's words."""
    heading = f"{details.id}: {details.origin}, from the {details.loop} loop, on {str(details.base)[:12]}"
    sections = (f"{sanitize.line(title, 200)}\n{_quoted(text)}" for title, text in _sections(details) if text)
    return "\n\n".join((heading, *sections, _next_step(details)))


def _sections(details: RunDetails) -> Iterator[tuple[str, str | None]]:
    finding, review, proof = details.finding, details.review, details.proof
    yield "Imported", "Its words and its patch come from another machine." if details.imported else None
    yield "Waits because", details.waiting_for
    yield "Approvals that the rehearsal skipped", "\n".join(details.skipped_approvals)
    yield "Issue", details.issue
    if finding:
        yield "Finding", f"{finding.title}\n\n{finding.summary}\n\n{finding.rationale}"
        yield _risk(finding, details.assessment)
        yield (f"Review: {review.verdict}", review.reason) if review else ("Review", "There has been none here.")
        if test := review and review.test:
            yield f"The reviewer's test: {test.result.outcome}", "\n\n".join((test.path, test.text, test.result.output))
        yield from _gates(details.gates)
    if proof:
        yield f"Proof: {proof.status}", "\n\n".join(filter(None, (proof.reason, proof.output, proof.replay)))
    yield "Cost on this machine", str(details.usage)
    yield from ((f"Artifact of {artifact.phase}", artifact.text) for artifact in details.artifacts)
    yield "Diff", details.diff or "No file has been changed yet."


def _risk(finding: Finding, assessment: Assessment | None) -> tuple[str, str]:
    if assessment is None:
        return f"Risk: at least {finding.risk}", "The patch is assessed when it is published."
    reasons = "\n".join((*assessment.refusals, *assessment.escalations))
    return f"Risk: {assessment.risk}", reasons or "Nothing in the patch raises it."


def _gates(gates: tuple[GateResult, ...] | None) -> Iterator[tuple[str, str]]:
    if not gates:
        yield "Gates", "The gates and the proof run when it is published." if gates is None else "None applies."
    for gate in gates or ():
        yield f"Gate of {gate.target}: {gate.outcome}", f"$ {shlex.join(gate.argv)}\n{gate.output}"


def _next_step(details: RunDetails) -> str:
    if details.pull_request:
        return f"It is in {details.pull_request}"
    steps = [f"Publish it as it is with `touchstone publish {details.id}`."] if details.diff else []
    if details.waiting_for:
        steps.append(f"Let it go on with `touchstone resume {details.id} approve`, or `close` it.")
    return "\n".join(steps)


def _quoted(text: str) -> str:
    """Put a bar before each line. Unprintable characters are escaped, not dropped, as they would be published."""
    shown = "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text.rstrip("\n"))
    return textwrap.indent(shown, "  | ", lambda _: True)
