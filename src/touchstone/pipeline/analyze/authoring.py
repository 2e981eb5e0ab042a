"""Turns what an engine left in its copy into a candidate, or into a reason to stop."""

from collections.abc import Sequence

from touchstone.config.loop import Loop
from touchstone.core.answers import Finding
from touchstone.core.candidate import Candidate
from touchstone.core.patches.risk import ABSENT
from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.paths import permits
from touchstone.core.run_state import Admission, Ending, Revision
from touchstone.core.sanitize import first_few
from touchstone.pipeline.analyze.repeats import competitor, finding_id, first_repeat
from touchstone.pipeline.verify.screening import refuse_credentials
from touchstone.system.changes import Changes, fingerprint_of
from touchstone.system.mirror import Mirror

_RISKS = ("low", "medium", "high")


def candidate_of(changes: Changes, finding: Finding, revision: Revision | None) -> Candidate:
    """A revision keeps its pull request's id, and can neither lower its risk nor drop its claim to a proof."""
    refuse_credentials(changes, finding)
    patch, fingerprint = changes.patch(), fingerprint_of(changes)
    if revision:
        finding = finding.model_copy(update={"risk": max(finding.risk, revision.risk, key=_RISKS.index)})
    if revision and revision.claimed_proof and not finding.tests:
        tests = (change.path for change in changes.files if is_test_path(change.path) and change.new_mode != ABSENT)
        finding = finding.model_copy(update={"tests": tuple(tests)})
    name = revision.follow_up.finding if revision else finding_id(fingerprint)
    return Candidate(base=changes.base, patch=patch, finding=finding, finding_id=name, fingerprint=fingerprint)


def noting_left_out(finding: Finding, paths: Sequence[str]) -> Finding:
    """A change that may lack a file is for a person to judge, so its risk is at least medium."""
    if not paths:
        return finding
    note = (
        f"Touchstone left out new files that .gitignore ignores, and the change may need them: {first_few(paths, 5)}."
    )
    risk = max(finding.risk, "medium", key=_RISKS.index)
    return finding.model_copy(update={"risk": risk, "rationale": f"{note}\n\n{finding.rationale}"})


def unexplained(loop: Loop, revision: Revision | None) -> Finding:
    """A finding for a `command` engine that changed files and gave no answer."""
    title = revision.title if revision else f"Apply the fixes of the {loop.name} loop"
    earlier = revision.description.split("\n\n")[1:2] if revision else []
    return Finding(
        status="proposed",
        risk="low",
        title=title,
        commit_subject=title,
        summary=" ".join("".join(earlier).split()) or "The loop's command made this change, and did not describe it.",
        rationale="The repository's configuration runs this command on a schedule.",
    )


def reason_to_drop(
    candidate: Candidate, changes: Changes, loop: Loop, admission: Admission, mirror: Mirror
) -> Ending | None:
    required = loop.settings.require_change_under
    if required and not any(permits(required, change.path) for change in changes.files):
        return Ending(reason="outside-scope", detail=f"the change has no file under {', '.join(required)}")
    # One that never passed its checks may be tried again.
    earlier = {each.id: each for each in admission.earlier if each.fingerprint and each.state != "failed"}
    merged = [name for name, each in earlier.items() if each.state == "merged"]
    fingerprints = {name: str(each.fingerprint) for name, each in earlier.items()}
    if name := first_repeat(candidate.fingerprint, fingerprints, mirror, candidate.base, merged=merged):
        detail = f'the same defect was already proposed, as "{earlier[name].title}"'
        return Ending(reason="already-proposed", detail=detail, finding=name)
    if pull := competitor(changes, admission.competing, mirror):
        detail = f'"{candidate.finding.title}" is held back, as {pull.url} is changing the same lines'
        return Ending(reason="competing-pull-request", detail=detail)
    return None
