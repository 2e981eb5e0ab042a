"""Verify: judges a candidate from its patch alone, on a fresh copy of its base."""

import shlex

from touchstone.core.candidate import Candidate, GateResult, Verification
from touchstone.core.errors import Blocked
from touchstone.core.risk import Assessment
from touchstone.core.targets import affected
from touchstone.pipeline.gates import PlacedGate, enabled_gates, run_gate
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.proof import prove
from touchstone.pipeline.screening import assessment_of, refuse_credentials
from touchstone.pipeline.workbench import Workbench
from touchstone.system.changes import Changes

_SHOWN_LINES = 25


class GateFailed(Blocked):
    """The whole patch does not pass one of its gates."""

    def __init__(self, gate: GateResult) -> None:
        heading = f"the gate `{shlex.join(gate.argv)}` of {gate.target} ended as {gate.outcome}"
        super().__init__("safety-gate", "\n".join([heading, *gate.output.splitlines()[-_SHOWN_LINES:]]))
        self.gate = gate


def verify(loop: Loop, bench: Workbench, candidate: Candidate) -> Verification:
    changes = Changes.of_patch(bench.mirror, candidate.base, candidate.patch)
    assessment = screened(loop, changes, candidate)
    gates = tuple(_passing(gates_for(loop, changes), bench, changes))
    proof = prove(loop, bench, changes, candidate.finding)
    if loop.settings.require_proof and proof.status != "proven":
        raise Blocked("proof-required", f"loop.{loop.name}.require_proof is set, and there is no proof. {proof.reason}")
    paths = tuple(change.path for change in changes.files)
    return Verification(digest=candidate.digest, assessment=assessment, paths=paths, gates=gates, proof=proof)


def failing_gate(loop: Loop, bench: Workbench, candidate: Candidate) -> GateResult | None:
    """The first gate that the patch fails. No gate runs on a patch that would be refused."""
    changes = Changes.of_patch(bench.mirror, candidate.base, candidate.patch)
    try:
        screened(loop, changes, candidate)
    except Blocked:
        return None
    try:
        _passing(gates_for(loop, changes), bench, changes)
    except GateFailed as failure:
        return failure.gate
    return None


def screened(loop: Loop, changes: Changes, candidate: Candidate) -> Assessment:
    refuse_credentials(changes, candidate.finding)
    assessment = assessment_of(loop, changes, candidate.finding)
    if assessment.refusals:
        raise Blocked("safety-gate", f"such a change is never pushed: {'; '.join(assessment.refusals[:5])}")
    return assessment


def gates_for(loop: Loop, changes: Changes) -> list[PlacedGate]:
    reached = affected(loop.all_targets, (change.path for change in changes.files))
    return enabled_gates({name: loop.all_targets[name] for name in reached})


def _passing(gates: list[PlacedGate], bench: Workbench, changes: Changes) -> list[GateResult]:
    results = []
    with bench.copy(changes.base, changes.tree) as copy:
        for result in (run_gate(placed, copy, bench) for placed in gates):
            if result.outcome != "passed":
                raise GateFailed(result)
            results.append(result)
    return results
