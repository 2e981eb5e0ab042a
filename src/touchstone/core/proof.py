"""What the runner saw when it checked a finding's tests."""

from typing import Literal

from touchstone.core.answers import Value

ProofStatus = Literal["proven", "not_proven", "not_applicable"]
FailureKind = Literal["assertion", "error", "unclassified", "load", "timeout", "outside-tests"]


class Proof(Value):
    """All of it may be published: nothing here shows a deliberate defect."""

    status: ProofStatus
    reason: str
    failure: FailureKind | None = None
    output: str = ""
    replay: str = ""


NO_TESTS = Proof(status="not_applicable", reason="The finding names no tests.")
