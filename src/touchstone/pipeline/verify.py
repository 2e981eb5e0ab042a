"""Verify: judges a candidate from its patch alone, on a fresh copy of its base."""

import shlex
from collections.abc import Sequence

from touchstone.core.candidate import Candidate, GateResult, Verification
from touchstone.core.errors import Blocked
from touchstone.core.risk import Assessment
from touchstone.core.targets import affected
from touchstone.pipeline.gates import PlacedGate, enabled_gates, shortened, until_failure
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.proof import prove
from touchstone.pipeline.screening import assessment_of, refuse_credentials
from touchstone.pipeline.workbench import Workbench
from touchstone.system.changes import Changes

_SHOWN_LINES = 25


def verify(loop: Loop, bench: Workbench, candidate: Candidate) -> Verification:
    changes = Changes.of_patch(bench.mirror, candidate.base, candidate.patch)
    assessment = screened(loop, changes, candidate)
    gates = _results(loop, bench, changes)
    if failed := _failed(gates):
        heading = f"the gate `{shlex.join(failed.argv)}` of {failed.target} ended as {failed.outcome}"
        raise Blocked("safety-gate", "\n".join([heading, *failed.output.splitlines()[-_SHOWN_LINES:]]))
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
    return _failed(_results(loop, bench, changes))


def screened(loop: Loop, changes: Changes, candidate: Candidate) -> Assessment:
    refuse_credentials(changes, candidate.finding)
    assessment = assessment_of(loop, changes, candidate.finding)
    if assessment.refusals:
        raise Blocked("safety-gate", f"such a change is never pushed: {'; '.join(assessment.refusals[:5])}")
    return assessment


def gates_for(loop: Loop, changes: Changes) -> list[PlacedGate]:
    reached = affected(loop.all_targets, (change.path for change in changes.files))
    return enabled_gates({name: loop.all_targets[name] for name in reached})


def _results(loop: Loop, bench: Workbench, changes: Changes) -> tuple[GateResult, ...]:
    return tuple(map(shortened, until_failure(gates_for(loop, changes), bench, changes.base, changes.tree)))


def _failed(results: Sequence[GateResult]) -> GateResult | None:
    return next((result for result in results if result.outcome != "passed"), None)
