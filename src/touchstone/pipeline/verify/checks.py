"""Judges a candidate from its patch alone, on a fresh copy of its base: its risk, the gates and the proof."""

import shlex
from collections.abc import Sequence

from touchstone.config.gates import PlacedGate, enabled_gates, runs_tests
from touchstone.config.loop import Loop
from touchstone.core.candidate import Candidate, GateResult, Verification
from touchstone.core.errors import Blocked
from touchstone.core.patches.risk import Assessment
from touchstone.core.targets import affected
from touchstone.pipeline.verify.gates import shortened, until_failure
from touchstone.pipeline.verify.proof import prove
from touchstone.pipeline.verify.screening import assessment_of, refuse_credentials
from touchstone.pipeline.workspace import Workspace
from touchstone.system.changes import Changes

_SHOWN_LINES = 25


def check_candidate(loop: Loop, workspace: Workspace, candidate: Candidate) -> Verification:
    changes = Changes.of_patch(workspace.mirror, candidate.base, candidate.patch)
    assessment = screened(loop, changes, candidate)
    gates = _results(loop, workspace, changes)
    if failed := _failed(gates):
        # The earlier gates too, as one may build what a later one tests.
        on_base = _failed(until_failure(gates_for(loop, changes)[: len(gates)], workspace, changes.base, changes.base))
        raise _refusal(failed, on_base=on_base is not None and on_base.argv == failed.argv)
    proof = prove(loop, workspace, changes, candidate.finding)
    if loop.settings.require_proof and proof.status != "proven":
        message = f"loop.{loop.name}.require_proof is set, and there is no proof. {proof.reason}"
        provable = any(runs_tests(placed.gate) for placed in enabled_gates(loop.all_targets))
        raise Blocked("proof-required", message).caused_by("proof-required" if provable else "no-test-gate")
    paths = tuple(change.path for change in changes.files)
    return Verification(digest=candidate.digest, assessment=assessment, paths=paths, gates=gates, proof=proof)


def check_base_gates(loop: Loop, workspace: Workspace, base: str) -> None:
    """Raises if one of the loop's gates fails with no change at all."""
    if failed := _failed(until_failure(enabled_gates(loop.targets), workspace, base, base)):
        raise _refusal(failed, on_base=True)


def _refusal(failed: GateResult, *, on_base: bool) -> Blocked:
    heading = f"the gate `{shlex.join(failed.argv)}` of {failed.target} ended as {failed.outcome}"
    heading += ", and fails on the default branch with no change" if on_base else ""
    refusal = Blocked("safety-gate", "\n".join([heading, *failed.output.splitlines()[-_SHOWN_LINES:]]))
    return refusal.caused_by("base-gate-failing") if on_base else refusal


def failing_gate(loop: Loop, workspace: Workspace, candidate: Candidate) -> GateResult | None:
    """The first gate that the patch fails. No gate runs on a patch that would be refused."""
    changes = Changes.of_patch(workspace.mirror, candidate.base, candidate.patch)
    try:
        screened(loop, changes, candidate)
    except Blocked:
        return None
    return _failed(_results(loop, workspace, changes))


def screened(loop: Loop, changes: Changes, candidate: Candidate) -> Assessment:
    refuse_credentials(changes, candidate.finding)
    assessment = assessment_of(loop, changes, candidate.finding)
    if assessment.refusals:
        raise Blocked("safety-gate", f"such a change is never pushed: {'; '.join(assessment.refusals[:5])}")
    return assessment


def gates_for(loop: Loop, changes: Changes) -> list[PlacedGate]:
    reached = affected(loop.all_targets, (change.path for change in changes.files))
    return enabled_gates({name: loop.all_targets[name] for name in reached})


def _results(loop: Loop, workspace: Workspace, changes: Changes) -> tuple[GateResult, ...]:
    return tuple(map(shortened, until_failure(gates_for(loop, changes), workspace, changes.base, changes.tree)))


def _failed(results: Sequence[GateResult]) -> GateResult | None:
    return next((result for result in results if result.outcome != "passed"), None)
