"""A base commit, a patch and a finding, and what the stages conclude about them."""

import hashlib
from typing import Literal

from touchstone.core.answers import Finding, SearchRule, Value
from touchstone.core.leads import LeadCheck
from touchstone.core.patches.risk import Assessment

GateOutcome = Literal[
    "passed",
    "already-failing",
    "not-judged",
    "set-aside",
    "disabled",
    "command-failed",
    "command-unavailable",
    "timeout",
    "tracked-files-changed",
    "target-missing",
]
ACCEPTED = ("passed", "already-failing", "not-judged", "set-aside")
"""The outcomes that do not refuse a change. The last three are of gates that fail on the base too."""
ProofStatus = Literal["proven", "not_proven", "not_applicable"]
FailureKind = Literal["assertion", "error", "unclassified", "load", "timeout", "outside-tests"]


class FailedTest(Value):
    """A test and its results before and after a change, as they may be published."""

    name: str
    before: str
    after: str


class Proof(Value):
    """What the runner saw when it ran a change's tests without and with the fix. All of it may be published."""

    status: ProofStatus
    reason: str
    failure: FailureKind | None = None
    output: str = ""
    replay: str = ""
    tests: tuple[str, ...] = ()
    """Some of the tests that tell the old code from the new."""
    broken: tuple[FailedTest, ...] = ()
    """Some of the base's tests that fail on the new code, which the change hides by editing the tests."""
    flaky: tuple[str, ...] = ()
    """Some of the tests that both passed and failed while they were repeated."""


NO_TESTS = Proof(status="not_applicable", reason="No enabled test gate reaches the change.")


class Evidence(Value):
    """What the runners' reports show of the base's tests."""

    reported: tuple[str, ...] = ()
    """The changed files whose effect on the tests the reports show."""
    lost: tuple[str, ...] = ()
    """Describes the tests that were skipped or deleted."""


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


class ExtraTest(Value):
    """The result of a test that is no part of the change. `output` may be published."""

    outcome: Literal["passed", "failed", "not-run"]
    output: str = ""
    """The failure, or why the test did not run."""
    passes_on_base: bool = False
    """For one that failed: whether the change is what broke it."""


class ReviewerTest(Value):
    """The reviewer's test and its result. `text` is the start of the file, or of its diff if the file exists."""

    path: str
    text: str
    result: ExtraTest


class Review(Value):
    verdict: Literal["approve", "reject", "skipped"]
    reason: str
    test: ReviewerTest | None = None


class GateResult(Value):
    target: str
    argv: tuple[str, ...]
    outcome: GateOutcome
    output: str = ""
    tests: bool = False
    """Whether it is a gate that runs tests, and found some."""
    failing: tuple[str, ...] = ()
    """Some of the tests that fail with and without the change."""
    flaky: tuple[str, ...] = ()
    """Some of the tests that both passed and failed on one tree."""
    newly_failing: tuple[FailedTest, ...] = ()
    """Some of the tests for which the gate refuses the change, or cannot judge it."""
    runners: tuple[str, ...] = ()
    """The test runners whose reports were read. With none, only the exit code and the output were."""


class Verification(Value):
    digest: str
    assessment: Assessment
    paths: tuple[str, ...]
    gates: tuple[GateResult, ...]
    proof: Proof = NO_TESTS
    evidence: Evidence | None = None
    untested: tuple[str, ...] = ()
    """The targets that the change touches, and that no test which was run reaches."""
    resolved: dict[str, str] = {}
    """The versions of the dependencies that no lockfile fixed."""
    lead: LeadCheck | None = None
    rule: SearchRule | None = None
    """The search rule that came with the change, if it may be shared."""
    rule_fault: str = ""
    """Why that rule may not be shared."""

    @property
    def has_unjudged_gate(self) -> bool:
        return any(gate.outcome == "not-judged" for gate in self.gates)

    @property
    def has_failing_tests(self) -> bool:
        return any(gate.tests and gate.outcome != "passed" for gate in self.gates)


def is_faulty(verification: Verification, review: Review) -> bool:
    return bool(verification.proof.broken) or review.verdict == "reject"


def doubts(verification: Verification, review: Review) -> list[str]:
    """Every reason why a person must decide on the change; empty if it may be ready."""
    risk, proof = verification.assessment.risk, verification.proof
    unproven = "it breaks tests that it also edits or overrides" if proof.broken else "its tests do not prove it"
    reasons = {
        unproven: proof.status == "not_proven",
        f"its risk is {risk}": risk != "low",
        "the reviewer rejected it": review.verdict == "reject",
        "it was not reviewed": review.verdict == "skipped",
        "a gate that already fails could not judge it": verification.has_unjudged_gate,
    }
    of_lead = verification.lead.doubts if verification.lead else ()
    return [*of_lead, *(reason for reason, applies in reasons.items() if applies)]
