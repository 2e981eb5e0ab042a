"""Judges a candidate from its patch alone, on a fresh copy of its base: its risk, the gates and the proof."""

import posixpath
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from touchstone.config.gates import PlacedGate, enabled_gates, has_test_gate, runs_tests
from touchstone.config.loop import Loop
from touchstone.config.schema import Target
from touchstone.core import sanitize
from touchstone.core.candidate import (
    ACCEPTED,
    NO_TESTS,
    Candidate,
    Evidence,
    ExtraTest,
    GateResult,
    Proof,
    Verification,
)
from touchstone.core.errors import Blocked
from touchstone.core.leads import Lead
from touchstone.core.run_state import Section
from touchstone.core.targets import affected
from touchstone.pipeline.verify.baseline import Baseline, Trial
from touchstone.pipeline.verify.extra_test import run_extra_test
from touchstone.pipeline.verify.gates import shortened
from touchstone.pipeline.verify.judging import Judge
from touchstone.pipeline.verify.proof.decide import Decision
from touchstone.pipeline.verify.proof.old_tests import evidence_of
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.pipeline.verify.screening import assessment_of, refuse_credentials
from touchstone.system.changes import Changes

_SHOWN_LINES = 25


def check_candidate(
    loop: Loop, baseline: Baseline, candidate: Candidate, *, lead: Lead | None = None, gates_only: bool = False
) -> Verification:
    changes = Changes.of_patch(baseline.workspace.mirror, candidate.base, candidate.patch)
    screen(loop, changes, candidate)
    results = _results(loop, baseline, changes)
    gates = tuple(shortened(trial.result) for _, trial in results)
    if failed := _failed(gates):
        raise _refusal(baseline, results[-1][0], failed)
    tests = _test_gates(results)
    reports = [(baseline.trials([placed])[0].report, after.report) for placed, after in tests]
    reported = {file for pair in reports for report in pair if report for file in report.files}
    parts = PatchParts.of(baseline.workspace.mirror, changes, reported) if tests else None
    evidence, proof = evidence_of(parts, reports) if parts else Evidence(), NO_TESTS
    if parts and not gates_only:
        decision = Decision(loop, baseline, parts, candidate.finding, tests, lead)
        proof = baseline.memo.result(Proof, (changes.base, changes.tree, candidate.finding), decision.proof)
    if loop.settings.require_proof and not gates_only and proof.status != "proven":
        message = f"loop.{loop.name}.require_proof is set, and there is no proof. {proof.reason}"
        provable = has_test_gate(loop.all_targets)
        raise Blocked("proof-required", message).caused_by("proof-required" if provable else "no-test-gate")
    paths = tuple(change.path for change in changes.files)
    return Verification(
        digest=candidate.digest,
        assessment=assessment_of(loop, changes, candidate.finding, evidence),
        paths=paths,
        gates=gates,
        proof=proof,
        evidence=evidence,
        untested=untested(loop.all_targets, paths, gates),
        resolved=baseline.workspace.prepared.resolved,
    )


def try_test(loop: Loop, baseline: Baseline, candidate: Candidate, path: str, content: str) -> ExtraTest:
    """Run one more test file on the change, without adding it to the change."""
    changes = Changes.of_patch(baseline.workspace.mirror, candidate.base, candidate.patch)
    return run_extra_test(baseline, _test_gates(_results(loop, baseline, changes)), changes.tree, path, content)


def check_base(loop: Loop, baseline: Baseline) -> list[Section]:
    """Raise if a gate that the loop's changes would meet cannot run. Gives what the agent should know of the rest."""
    gates = _gates_of(loop, files_in(loop.targets))
    baseline.check(gates)
    red = [trial for trial in baseline.trials(gates) if not trial.passed]
    rows = [f"{shlex.join(each.result.argv)}: {sanitize.first_few(each.failing, 10)}" for each in red]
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
    if is_refused(loop, baseline, candidate):
        return None
    changes = Changes.of_patch(baseline.workspace.mirror, candidate.base, candidate.patch)
    return _failed([trial.result for _, trial in _results(loop, baseline, changes)])


def is_refused(loop: Loop, baseline: Baseline, candidate: Candidate) -> bool:
    try:
        screen(loop, Changes.of_patch(baseline.workspace.mirror, candidate.base, candidate.patch), candidate)
    except Blocked:
        return True
    return False


def screen(loop: Loop, changes: Changes, candidate: Candidate) -> None:
    """Raise for a change that is never pushed."""
    refuse_credentials(changes, candidate.finding)
    assessment = assessment_of(loop, changes, candidate.finding)
    if assessment.refusals:
        raise Blocked("safety-gate", f"such a change is never pushed: {'; '.join(assessment.refusals[:5])}")


def gates_for(loop: Loop, changes: Changes) -> list[PlacedGate]:
    return _gates_of(loop, (change.path for change in changes.files))


def _gates_of(loop: Loop, paths: Iterable[str]) -> list[PlacedGate]:
    return enabled_gates({name: loop.all_targets[name] for name in affected(loop.all_targets, paths)})


def _results(loop: Loop, baseline: Baseline, changes: Changes) -> list[tuple[PlacedGate, Trial]]:
    """Each gate with its result on the change, up to the first that refuses it."""
    gates, judge = gates_for(loop, changes), Judge(baseline, changes.tree)

    def run() -> list[Trial]:
        trials = judge.run(gates)
        last = trials[-1].result if trials else None
        is_doubtful = last and last.outcome not in ACCEPTED and not last.newly_failing
        return judge.run(gates) if is_doubtful and baseline.has_changed(gates[len(trials) - 1]) else trials

    return list(zip(gates, baseline.memo.result(list[Trial], (changes.base, changes.tree, gates), run), strict=False))


def _test_gates(results: Sequence[tuple[PlacedGate, Trial]]) -> list[tuple[PlacedGate, Trial]]:
    return [(placed, trial) for placed, trial in results if runs_tests(placed.gate)]


def _refusal(baseline: Baseline, placed: PlacedGate, failed: GateResult) -> Blocked:
    baseline.check([placed])
    heading = f"the gate `{shlex.join(failed.argv)}` of {failed.target} ended as {failed.outcome}"
    if baseline.note_refusal(placed):
        cause = f"{heading}, and fails on the default branch too, with no output to compare"
        return Blocked("safety-gate", cause).caused_by("gate-cannot-run")
    return Blocked("safety-gate", "\n".join([heading, *failed.output.splitlines()[-_SHOWN_LINES:]]))


def _failed(results: Sequence[GateResult]) -> GateResult | None:
    return next((result for result in results if result.outcome not in ACCEPTED), None)
