"""Turns what an engine left in its copy into a candidate, or into a reason to stop, such as a repeat."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from touchstone.config.loop import Loop
from touchstone.core.answers import FIXER_RATIONALE, Finding
from touchstone.core.candidate import Candidate
from touchstone.core.patches.risk import ABSENT
from touchstone.core.patches.test_paths import is_test_path
from touchstone.core.paths import permits
from touchstone.core.repeats.edits import Block, Edit, FilePair, Kind, changed_lines, edits_in, main_edits
from touchstone.core.repeats.fingerprint import decode
from touchstone.core.repeats.match import Matcher
from touchstone.core.run_state import Admission, CompetingPullRequest, Ending, Revision
from touchstone.core.sanitize import first_few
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


def unexplained(loop: Loop, admission: Admission) -> Finding:
    """A finding for a `command` engine that changed files and gave no answer."""
    revision, lead, assignment = admission.revision, admission.lead, admission.assignment
    title = revision.title if revision else f"Fix {lead.title}" if lead else f"Apply the fixes of the {loop.name} loop"
    if assignment and assignment.campaign:
        title = f"Apply the campaign {assignment.campaign}"
    earlier = revision.description.split("\n\n")[1:2] if revision else []
    # A fixer does what it always does, whatever a campaign's brief asks.
    may_be_unrelated = assignment is not None and assignment.brief is not None
    silent = "The loop's command made this change, and did not describe it."
    silent += " It may not have read the campaign's brief." if may_be_unrelated else ""
    return Finding(
        status="proposed",
        risk="medium" if may_be_unrelated else "low",
        title=title,
        commit_subject=title,
        summary=" ".join("".join(earlier).split()) or silent,
        rationale=FIXER_RATIONALE,
    )


def reason_to_drop(
    candidate: Candidate, changes: Changes, loop: Loop, admission: Admission, mirror: Mirror
) -> Ending | None:
    required, revision = loop.settings.require_change_under, admission.revision
    if revision and (changes.tree, candidate.finding.title) == (revision.tree, revision.title):
        return Ending(reason="nothing-found", detail=f"every file was left as it was: {candidate.finding.summary}")
    if required and not any(permits(required, change.path) for change in changes.files):
        return Ending(reason="outside-scope", detail=f"the change has no file under {', '.join(required)}")
    if ending := _repeat(candidate, admission, mirror, faulty=False):
        return ending
    if pull := competitor(changes, admission.competing, mirror):
        detail = f'"{candidate.finding.title}" is held back, as {pull.url} is changing the same lines'
        return Ending(reason="competing-pull-request", detail=detail)
    return None


def repeat_of_faulty(candidate: Candidate, admission: Admission, mirror: Mirror) -> Ending | None:
    """Whether a faulty change repeats a declined one. Only a sound fix may follow a faulty one that was declined."""
    return None if admission.revision else _repeat(candidate, admission, mirror, faulty=True)


def _repeat(candidate: Candidate, admission: Admission, mirror: Mirror, *, faulty: bool) -> Ending | None:
    # One that never passed its checks may be tried again.
    earlier = {each.id: each for each in admission.earlier if each.fingerprint and each.state != "failed"}
    if faulty:
        earlier = {name: each for name, each in earlier.items() if each.state == "closed"}
    name = first_repeat(
        candidate.fingerprint,
        {name: str(each.fingerprint) for name, each in earlier.items()},
        mirror,
        candidate.base,
        merged={name for name, each in earlier.items() if each.state == "merged"},
        declined={name for name, each in earlier.items() if each.state == "closed" and not faulty},
        correctable={name for name, each in earlier.items() if each.awaits_a_correct_fix and not faulty},
    )
    if name is None:
        return None
    detail = f'the same defect was already proposed, as "{earlier[name].title}"'
    detail += ", and this fix broke an old test or failed its review" if faulty else ""
    return Ending(reason="already-proposed", detail=detail, finding=name)


def finding_id(fingerprint: str) -> str:
    decoded = decode(fingerprint)
    return decoded.id if decoded else hashlib.sha256(ascii(fingerprint).encode()).hexdigest()[:12]


def first_repeat(
    fingerprint: str,
    earlier: Mapping[str, str],
    mirror: Mirror,
    base: str,
    merged: Collection[str] = (),
    declined: Collection[str] = (),
    correctable: Collection[str] = (),
) -> str | None:
    """The key of the first earlier fingerprint of the same finding.

    A merged finding counts only once it is reverted. A declined one counts unless it held an unrelated edit too.
    A correctable one counts only if its patch is the very same.
    """
    new = decode(fingerprint)
    if new is None or not earlier:
        return None
    matcher = Matcher(new, mirror.files(base), lambda path: mirror.read_file(base, path) or b"")
    for key, text in earlier.items():
        if (old := decode(text)) is None:
            continue
        if key in correctable:
            if new.is_same_patch(old):
                return key
        elif matcher.repeats(old, merged=key in merged, declined=key in declined):
            return key
    return None


def competitor(
    changes: Changes, competing: Sequence[CompetingPullRequest], mirror: Mirror
) -> CompetingPullRequest | None:
    """The first of `competing` that changes lines which `changes` does."""
    ours: dict[str, list[Edit]] = {}
    for edit in main_edits(changes.pairs()) if competing else ():
        ours.setdefault(edit.file.old.path, []).append(edit)
    for pull in competing:
        fork = mirror.git.optional("merge-base", changes.base, pull.head)
        if fork is None:
            continue
        renamed = Changes(mirror, fork, changes.base).renames()
        then = {old: new for old, new in renamed.items() if new in ours} | {path: path for path in ours}
        if any(_collides(ours[then[file.old.path]], file) for file in Changes(mirror, fork, pull.head).pairs(then)):
            return pull
    return None


def _collides(ours: Sequence[Edit], file: FilePair) -> bool:
    theirs = edits_in(file, ours[0].view)
    if not theirs:
        return False
    if theirs[0].kind is Kind.WHOLE_FILE and file.old.text is not None and file.old.text == file.new.text:
        return ours[0].kind is Kind.WHOLE_FILE  # A rename or a new mode changes no line.
    if ours[0].kind >= Kind.NEW_FILE or theirs[0].kind >= Kind.NEW_FILE:
        return True
    drift = changed_lines(theirs[0].old, ours[0].old)
    our_lines = {edit.lines for edit in ours}
    their_lines = filter(None, (_today(edit.lines, drift) for edit in theirs))
    return any((a, b) == (c, d) or (a < d and c < b) for a, b in their_lines for c, d in our_lines)


def _today(lines: tuple[int, int], drift: Sequence[Block]) -> tuple[int, int] | None:
    """Where a range of a merge base's lines is in today's base; None if those lines have been deleted."""
    first, last = lines
    if first == last:
        return _line_today(first, drift)[0], _line_today(first, drift)[0]
    start, end = _line_today(first, drift)[0], _line_today(last - 1, drift)[1]
    return (start, end) if start < end else None


def _line_today(line: int, drift: Sequence[Block]) -> tuple[int, int]:
    shift = 0
    for first, last, new_first, new_last in drift:
        if line < first:
            break
        if line < last and last - first != new_last - new_first:
            return new_first, new_last
        shift = new_last - last
    return line + shift, line + shift + 1
