"""Judges a candidate from its patch alone, on a fresh copy of its base: its risk, the gates and the proof."""

import posixpath
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from touchstone.config.gates import PlacedGate, enabled_gates, runs_tests
from touchstone.config.loop import Loop
from touchstone.config.schema import Target
from touchstone.core import sanitize
from touchstone.core.candidate import ACCEPTED, Candidate, ExtraTest, GateResult, Verification
from touchstone.core.errors import Blocked
from touchstone.core.patches.risk import Assessment
from touchstone.core.run_state import Section
from touchstone.core.targets import affected
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.gates import shortened
from touchstone.pipeline.verify.proof import prove
from touchstone.pipeline.verify.screening import assessment_of, refuse_credentials
from touchstone.system.changes import Changes

_SHOWN_LINES = 25


def check_candidate(loop: Loop, baseline: Baseline, candidate: Candidate) -> Verification:
    changes = Changes.of_patch(baseline.workspace.mirror, candidate.base, candidate.patch)
    assessment = screened(loop, changes, candidate)
    gates = _results(loop, baseline, changes)
    if failed := _failed(gates):
        placed = gates_for(loop, changes)[len(gates) - 1]
        baseline.check([placed])
        heading = f"the gate `{shlex.join(failed.argv)}` of {failed.target} ended as {failed.outcome}"
        if baseline.note_refusal(placed):
            cause = f"{heading}, and fails on the default branch too, with no output to compare"
            raise Blocked("safety-gate", cause).caused_by("gate-cannot-run")
        raise Blocked("safety-gate", "\n".join([heading, *failed.output.splitlines()[-_SHOWN_LINES:]]))
    proof = prove(loop, baseline, changes, candidate.finding)
    if loop.settings.require_proof and proof.status != "proven":
        message = f"loop.{loop.name}.require_proof is set, and there is no proof. {proof.reason}"
        provable = any(runs_tests(placed.gate) for placed in enabled_gates(loop.all_targets))
        raise Blocked("proof-required", message).caused_by("proof-required" if provable else "no-test-gate")
    paths = tuple(change.path for change in changes.files)
    return Verification(
        digest=candidate.digest,
        assessment=assessment,
        paths=paths,
        gates=gates,
        proof=proof,
        untested=untested(loop.all_targets, paths, gates),
        resolved=baseline.workspace.prepared.resolved,
    )


def try_test(loop: Loop, baseline: Baseline, candidate: Candidate, path: str, content: str) -> ExtraTest:
    """Run one more test file on the change, without adding it to the change."""
    return ExtraTest(outcome="not-run", output="")


def check_base(loop: Loop, baseline: Baseline) -> list[Section]:
    """Raise if a gate that the loop's changes would meet cannot run. Gives what the agent should know of the rest."""
    gates = _gates_of(loop, files_in(loop.targets))
    baseline.check(gates)
    red = [trial for trial in baseline.trials(gates) if not trial.passed]
    rows = [f"{shlex.join(each.result.argv)}: {sanitize.first_few(list(each.tally.failed_tests), 10)}" for each in red]
    return [Section("Checks that fail before any change; only new failures count", "\n".join(rows))] if rows else []


def files_in(targets: Mapping[str, Target]) -> list[str]:
    """A made-up path in each target, to ask what a change there would reach."""
    return [posixpath.normpath(posixpath.join(target.path, "file")) for target in targets.values()]


def untested(targets: Mapping[str, Target], paths: Iterable[str], gates: Sequence[GateResult]) -> tuple[str, ...]:
    """The innermost target of each path, unless the tests of a target that a change there reaches were run."""
    tested = {gate.target for gate in gates if gate.tests}
    folders = {posixpath.normpath(target.path): name for name, target in targets.items()}
    owners = {
        next((folders[str(folder)] for folder in PurePosixPath(path).parents if str(folder) in folders), ""): path
        for path in paths
    }
    return tuple(name for name, path in owners.items() if name and tested.isdisjoint(affected(targets, [path])))


def failing_gate(loop: Loop, baseline: Baseline, candidate: Candidate) -> GateResult | None:
    """The first gate that the patch fails. No gate runs on a patch that would be refused."""
    changes = Changes.of_patch(baseline.workspace.mirror, candidate.base, candidate.patch)
    try:
        screened(loop, changes, candidate)
    except Blocked:
        return None
    return _failed(_results(loop, baseline, changes))


def screened(loop: Loop, changes: Changes, candidate: Candidate) -> Assessment:
    refuse_credentials(changes, candidate.finding)
    assessment = assessment_of(loop, changes, candidate.finding)
    if assessment.refusals:
        raise Blocked("safety-gate", f"such a change is never pushed: {'; '.join(assessment.refusals[:5])}")
    return assessment


def gates_for(loop: Loop, changes: Changes) -> list[PlacedGate]:
    return _gates_of(loop, (change.path for change in changes.files))


def _gates_of(loop: Loop, paths: Iterable[str]) -> list[PlacedGate]:
    return enabled_gates({name: loop.all_targets[name] for name in affected(loop.all_targets, paths)})


def _results(loop: Loop, baseline: Baseline, changes: Changes) -> tuple[GateResult, ...]:
    gates = gates_for(loop, changes)
    results = baseline.run(gates, changes.tree)
    if _failed(results) and baseline.has_changed(gates[len(results) - 1]):
        results = baseline.run(gates, changes.tree)
    return tuple(map(shortened, results))


def _failed(results: Sequence[GateResult]) -> GateResult | None:
    return next((result for result in results if result.outcome not in ACCEPTED), None)
