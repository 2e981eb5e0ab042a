"""Verify: judges a candidate from its patch alone, on a fresh copy of its base."""

import shlex

from touchstone.core.candidate import Candidate, GateResult, Verification
from touchstone.core.errors import Blocked
from touchstone.core.risk import assess
from touchstone.core.targets import affected
from touchstone.pipeline.gates import enabled_gates, run_gate
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.screening import refuse_credentials
from touchstone.pipeline.workbench import Workbench
from touchstone.system.changes import Changes

_SHOWN_LINES = 25


def verify(loop: Loop, bench: Workbench, candidate: Candidate) -> Verification:
    changes = Changes.of_patch(bench.mirror, candidate.base, candidate.patch)
    refuse_credentials(changes, candidate.finding)
    assessment = assess(candidate.finding.risk, changes.files, loop.policy)
    if assessment.refusals:
        raise Blocked("safety-gate", f"such a change is never pushed: {'; '.join(assessment.refusals[:5])}")
    paths = tuple(change.path for change in changes.files)
    targets = {name: loop.all_targets[name] for name in affected(loop.all_targets, paths)}
    gates = []
    with bench.copy(candidate.base, changes.tree) as copy:
        for gate in (run_gate(placed, copy, bench) for placed in enabled_gates(targets)):
            if gate.outcome != "passed":
                raise Blocked("safety-gate", _failure(gate))
            gates.append(gate)
    return Verification(digest=candidate.digest, assessment=assessment, paths=paths, gates=tuple(gates))


def _failure(gate: GateResult) -> str:
    heading = f"the gate `{shlex.join(gate.argv)}` of {gate.target} ended as {gate.outcome}"
    return "\n".join([heading, *gate.output.splitlines()[-_SHOWN_LINES:]])
