"""What the runner saw when it checked a finding's tests."""

from typing import Literal

from touchstone.core.answers import Value

ProofStatus = Literal["proven", "not_proven", "not_applicable"]
FailureKind = Literal["assertion", "error", "load", "unclassified"]


class Proof(Value):
    """`reason` is one sentence. `output` and `replay` are safe to publish, and never show a deliberate defect."""

    status: ProofStatus
    reason: str
    failure: FailureKind | None = None
    output: str = ""
    replay: str = ""


NO_TESTS = Proof(status="not_applicable", reason="The finding names no tests.")
