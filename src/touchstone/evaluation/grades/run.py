"""Grades a run folder or a bundle with a score card, and writes scorecard.json."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone import __version__
from touchstone.evaluation.bundles.folder import MANIFEST, Folder
from touchstone.evaluation.bundles.provenance import plan_hash, plan_warnings, warning
from touchstone.evaluation.bundles.verify import verify_bundle
from touchstone.evaluation.documents import MAX_BYTES, Document
from touchstone.evaluation.estimates.schema import ESTIMATES, Estimates
from touchstone.evaluation.grades.card import CARD_ERROR, CardFile, Responses, parse
from touchstone.evaluation.grades.figures import Figures
from touchstone.evaluation.grades.grader import Grader
from touchstone.evaluation.grades.schema import AUDIT, SCORECARD, Scorecard
from touchstone.evaluation.plans.lock import LOCK, Lock, read_lock
from touchstone.evaluation.problems import Diagnostic, Refused


@dataclass(frozen=True)
class Graded:
    """`estimates` is the file that the figures came from."""

    path: Path
    estimates: Path
    scorecard: Scorecard
    warnings: list[Diagnostic]


def grade_run(
    run: Path, card: Path, *, audit: Path | None = None, prior: Path | None = None, out: Path | None = None
) -> Graded:
    """Writes nothing unless every indicator can be decided."""
    folder, target = Folder(run), Folder(out or run)
    target.require_unsealed()
    if prior and prior.samefile(run):
        message = "is the run that is being graded; give --prior an earlier one"
        raise Refused(Diagnostic("prior_is_this_bundle", message, path=str(prior)))
    file = CardFile.of(Document.read(card, CARD_ERROR))
    source = target if target.has(ESTIMATES) else folder
    faults, answers = list(file.faults), _read_responses(audit) if audit else None
    try:
        lock = _lock(folder)
        this = _figures("this run", folder, source, lock)
        earlier = _prior_figures(Folder(prior)) if prior else None
    except Refused as refusal:
        refusal.problems += faults
        raise
    responses = None
    if answers is not None:
        responses, found = _responses(answers, str(audit), file, lock.access_tier)
        faults += found
    indicators = Grader(file, lock.access_tier, this, earlier, responses, faults).grade()
    assert file.card
    scorecard = Scorecard(
        touchstone_version=__version__,
        score_card_name=file.card.score_card_name,
        access_tier=lock.access_tier,
        levels=file.card.levels,
        plan_sha256=this.plan_sha256,
        prior_plan_sha256=earlier.plan_sha256 if earlier else None,
        audit_name=responses.audit_name if responses else None,
        audit_assessor=responses.assessor if responses else None,
        audit_sha256=hashlib.sha256(answers).hexdigest() if answers else None,
        indicators=indicators,
    )
    warnings = [found for each in (this, earlier) if each for found in _integrity_warnings(each.folder)]
    warnings += [
        replace(file.problem("indeterminate", f"inconclusive, as {grade.reason}", position), severity="warning")
        for position, grade in enumerate(indicators)
        if grade.verdict == "indeterminate"
    ]
    if answers:
        target.write(AUDIT, answers)
    written = target.write(SCORECARD, f"{json.dumps(scorecard.model_dump(), indent=2, sort_keys=True)}\n".encode())
    return Graded(written, source.path / ESTIMATES, scorecard, warnings)


def _read_responses(path: Path) -> bytes:
    """Read once, so that the copy and its hash are of what was graded."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(Diagnostic(CARD_ERROR, f"cannot be read: {error.strerror}", path=str(path))) from error


def _responses(content: bytes, path: str, file: CardFile, tier: str) -> tuple[Responses | None, list[Diagnostic]]:
    try:
        document = Document.of(content, path, CARD_ERROR)
    except Refused as refusal:
        return None, [fault for fault in refusal.problems if isinstance(fault, Diagnostic)]
    responses, faults = parse(document, Responses)
    return responses, [*faults, *file.response_faults(document, tier)]


def _lock(folder: Folder) -> Lock:
    if not (lock := read_lock(folder, "plan_error")):
        message = "is not there, and it has the access tier; grade the folder that `touchstone eval run` wrote"
        raise folder.refusal(CARD_ERROR, message, LOCK)
    return lock


def _prior_figures(folder: Folder) -> Figures:
    return _figures("the prior run", folder, folder, read_lock(folder, "plan_error"))


def _figures(label: str, folder: Folder, source: Folder, lock: Lock | None) -> Figures:
    if not source.has(ESTIMATES):
        raise source.refusal(CARD_ERROR, "is not there; run `touchstone eval estimate` first", ESTIMATES)
    packs = lock.packs if lock else []
    return Figures(
        label,
        folder,
        source.load(ESTIMATES, Estimates, CARD_ERROR),
        plan_hash(folder),
        summary_only=frozenset(pack.id for pack in packs if not pack.emits_items),
        built_in=frozenset(pack.id for pack in packs if pack.built_in),
    )


def _integrity_warnings(folder: Folder) -> list[Diagnostic]:
    """Warnings that the files which were graded are not those that were frozen or sealed."""
    try:
        intact = not folder.sealed or verify_bundle(folder.path).ok
    except Refused:
        intact = False
    message = "does not match the bundle, so these grades may rest on changed files; see `touchstone eval verify`"
    return plan_warnings(folder) if intact else [warning(folder, "bundle_not_verified", message, MANIFEST)]
