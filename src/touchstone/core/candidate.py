"""A base commit, a patch and a finding, and what the stages conclude about them."""

import hashlib
from typing import Literal

from touchstone.core.answers import Finding, Value
from touchstone.core.patches.risk import Assessment

GateOutcome = Literal[
    "passed",
    "disabled",
    "command-failed",
    "command-unavailable",
    "timeout",
    "tracked-files-changed",
    "target-missing",
]
ProofStatus = Literal["proven", "not_proven", "not_applicable"]
FailureKind = Literal["assertion", "error", "unclassified", "load", "timeout", "outside-tests"]


class Proof(Value):
    """What the runner saw when it ran a finding's tests without and with the fix. All of it may be published."""

    status: ProofStatus
    reason: str
    failure: FailureKind | None = None
    output: str = ""
    replay: str = ""


NO_TESTS = Proof(status="not_applicable", reason="The finding names no tests.")


class Candidate(Value):
    base: str
    patch: bytes
    finding: Finding
    finding_id: str
    fingerprint: str

    @property
    def digest(self) -> str:
        """Binds a review, a verification and a publication to exactly this candidate."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class Review(Value):
    verdict: Literal["approve", "reject", "skipped"]
    reason: str


class GateResult(Value):
    target: str
    argv: tuple[str, ...]
    outcome: GateOutcome
    output: str = ""


class Verification(Value):
    digest: str
    assessment: Assessment
    paths: tuple[str, ...]
    gates: tuple[GateResult, ...]
    proof: Proof = NO_TESTS


def needs_a_person(verification: Verification, review: Review) -> bool:
    doubtful = verification.assessment.risk != "low" or verification.proof.status == "not_proven"
    return doubtful or review.verdict != "approve"
