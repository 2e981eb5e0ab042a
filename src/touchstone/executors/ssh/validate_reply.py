"""Checks the SSH host's replies. The host is trusted less, so the runner computes again whatever it can."""

import re

from touchstone.config.loop import Loop
from touchstone.core import limits, sanitize
from touchstone.core.candidate import ACCEPTED, Candidate, Verification
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.leads import Found
from touchstone.core.run_state import Admission, Analysis
from touchstone.core.usage import Usage
from touchstone.pipeline.analyze.authoring import candidate_of
from touchstone.pipeline.analyze.review import publishable
from touchstone.pipeline.leads.verification import offered_rule
from touchstone.pipeline.verify.checks import gates_for, screen, untested
from touchstone.pipeline.verify.screening import assessment_of
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

_WORD = re.compile(r"\w[\w.-]{0,99}")
_PROOF_CHARACTERS = 20_000


class InvalidReply(Exception):
    """Its message describes what the host sent."""


def checked_analysis(
    after: Analysis | None, before: Analysis, spent: Usage, admission: Admission, mirror: Mirror
) -> Analysis:
    if after is None or not after.finished_phases or after.finished_phases[:-1] != before.finished_phases:
        raise InvalidReply("something other than the next phase")
    ending, candidate = after.ending, after.candidate
    words = [after.finished_phases[-1], *([ending.reason] if ending else [])]
    assert admission.graph
    if after.at not in (None, *(phase.name for phase in admission.graph.file.phases)):
        raise InvalidReply("a phase that the pipeline does not have")
    unchanged = (after.base, after.graph_digest, after.artifacts[: len(before.artifacts)])
    if unchanged != (before.base, before.graph_digest, before.artifacts) or not all(map(_WORD.fullmatch, words)):
        raise InvalidReply("an analysis that is not this run's")
    if ending and ending.finding not in (None, *(earlier.id for earlier in admission.earlier)):
        raise InvalidReply("a repeat of a finding that was never made")
    if candidate and candidate != before.candidate:
        candidate = candidate_of(_changes(candidate, admission, mirror), candidate.finding, admission.revision)
    review = after.review and publishable(after.review)
    ours = {"candidate": candidate, "review": review, "usage": before.usage + spent, "lead": before.lead}
    return after.model_copy(update=ours)


def checked_leads(found: Found | None, admission: Admission) -> Found:
    search = admission.search
    assert search
    if found is None or any((lead.source, lead.rule) != (search.source, search.rule) for lead in found.leads):
        raise InvalidReply("leads that were not asked for")
    if any(key in search.taken for lead in found.leads for key in lead.keys):
        raise InvalidReply("a lead that is open, declined or given up")
    return Found.model_validate(_fit_to_show(found.model_dump()))


def with_lead_checked(verification: Verification, admission: Admission, candidate: Candidate) -> Verification:
    if admission.lead and (verification.lead is None or verification.lead.fault):
        raise InvalidReply("a verification that did not check this change's lead")
    return verification.model_copy(update={"rule": verification.rule and offered_rule(admission, candidate)})


def checked_verification(
    theirs: Verification | None, loop: Loop, candidate: Candidate, mirror: Mirror, *, gates_only: bool = False
) -> Verification:
    """Check the host's verification. Only what the gates and the tests did is taken on trust."""
    changes = Changes.of_patch(mirror, candidate.base, candidate.patch)
    screen(loop, changes, candidate)
    if theirs is None or theirs.digest != candidate.digest:
        raise InvalidReply("no verification of this change")
    expected = [(placed.target, tuple(placed.gate.argv), True) for placed in gates_for(loop, changes)]
    if [(gate.target, gate.argv, gate.outcome in ACCEPTED) for gate in theirs.gates] != expected:
        raise InvalidReply("a verification that did not pass this change's gates")
    if loop.settings.require_proof and not gates_only and theirs.proof.status != "proven":
        raise InvalidReply("a verification without the required proof")
    theirs = Verification.model_validate(_fit_to_show(theirs.model_dump()))
    paths = tuple(change.path for change in changes.files)
    ours = {"assessment": assessment_of(loop, changes, candidate.finding, theirs.evidence), "paths": paths}
    return theirs.model_copy(update=ours | {"untested": untested(loop.all_targets, paths, theirs.gates)})


def _fit_to_show(value: object) -> object:
    if isinstance(value, dict):
        return {key: _fit_to_show(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_fit_to_show, value))
    return sanitize.shorten(safe_to_show(value), _PROOF_CHARACTERS) if isinstance(value, str) else value


def _changes(candidate: Candidate, admission: Admission, mirror: Mirror) -> Changes:
    if len(candidate.patch) > limits.PATCH_BYTES or len(candidate.finding.model_dump_json()) > limits.ANSWER_BYTES:
        raise InvalidReply("a change that is over the limits")
    try:
        changes = Changes.of_patch(mirror, admission.base, candidate.patch)
    except TouchstoneError as error:
        if error.code != "git-failed":
            raise
        raise InvalidReply("a patch that does not apply") from None
    if len(changes.files) > limits.PATCH_FILES:
        raise Blocked("change-too-large", f"the change touches more than {limits.PATCH_FILES:,} files")
    return changes
