"""Checks that a finding's tests fail without its change and pass with it, every time."""

import logging
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from touchstone.config.gates import PlacedGate, enabled_gates, runs_tests
from touchstone.config.loop import Loop
from touchstone.core import sanitize
from touchstone.core.answers import Finding
from touchstone.core.candidate import NO_TESTS, FailureKind, GateResult, Proof
from touchstone.core.targets import affected
from touchstone.pipeline.verify.baseline import Baseline, judged
from touchstone.pipeline.verify.failures import classify
from touchstone.pipeline.verify.proof_trees import ProofTrees, Unproven, check_named, named_tests, trees_of
from touchstone.system.changes import Changes
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
_PROVES: dict[FailureKind, str] = {
    "assertion": "The failure was an assertion.",
    "error": "The failure was an error raised while a test ran, not an assertion.",
    "unclassified": "The failure is unclassified: the output does not tell whether it was an assertion.",
}
_PROVES_NOTHING: dict[FailureKind, str] = {
    "load": "the tests failed to load or used a name that is missing",
    "timeout": "the tests timed out",
    "outside-tests": "the gate failed, but not because a test did",
}
_SHOWN_LINES = 40
_LINE_WIDTH = 200
_REPLAY_CHARACTERS = 8_000
# Node lists tests in order and repeats no failure at the end, so those that passed would fill the excerpt.
_PASSED_IN_TAP = re.compile(
    r"^ *# Subtest: .*\n *ok \d+.*\n(?: +(?:---|\.\.\.|duration_ms:.*|type:.*)\n)*", re.MULTILINE
)


def prove(loop: Loop, baseline: Baseline, changes: Changes, finding: Finding) -> Proof:
    tests = named_tests(finding)
    if not tests:
        return NO_TESTS
    reached = enabled_gates({name: loop.all_targets[name] for name in affected(loop.all_targets, tests)})
    gates = [placed for placed in reached if runs_tests(placed.gate)]
    try:
        check_named(tests, changes)
        if not gates:
            return Proof(status="not_applicable", reason="No enabled test gate reaches the named tests.")
        claim = trees_of(baseline.workspace.mirror, changes, finding)
    except Unproven as doubt:
        return Proof(status="not_proven", reason=safe_to_show(str(doubt)))
    return _Trial(baseline, claim, tests).judge(gates, loop.settings.proof_runs)


def red_and_green(runs: int) -> Iterator[bool]:
    """Whether each run is without the fix. Plain alternation would be fooled by a test that fails every other time."""
    for pair in range(runs):
        yield from (False, True) if pair % 2 else (True, False)


class _Run(NamedTuple):
    """The first gate that did not pass, or else the last. `output` is that of every gate that ran."""

    placed: PlacedGate
    result: GateResult
    output: str

    @classmethod
    def of(cls, gates: Sequence[PlacedGate], results: Sequence[GateResult]) -> "_Run":
        output = "\n".join(result.output for result in results)
        runs = [cls(placed, result, output) for placed, result in zip(gates, results, strict=False)]
        return next((run for run in runs if not run.passed), runs[-1])

    @property
    def passed(self) -> bool:
        """Whether nothing failed, but for the tests that are named as failing on the base too."""
        return self.result.outcome in ("passed", "already-failing", "set-aside")


@dataclass(frozen=True)
class _Trial:
    baseline: Baseline
    claim: ProofTrees
    tests: Sequence[str]

    @property
    def when_red(self) -> str:
        return "with the deliberate defect" if self.claim.by_defect else "without the fix"

    @property
    def when_green(self) -> str:
        return "without it" if self.claim.by_defect else "with it"

    def judge(self, gates: Sequence[PlacedGate], runs: int) -> Proof:
        before = self._run(self.claim.before, gates) if self.claim.by_defect else self._on_base(gates)
        if not before.passed:
            where = self.when_red if self.claim.by_defect else "on the base"
            return self._unproven(f"The existing tests already do not pass {where}.", before)
        failures: list[tuple[_Run, FailureKind]] = []
        for number, red in enumerate(red_and_green(runs), start=1):
            log.info("proof: run %d of %d", number, 2 * runs)
            run = self._run(self.claim.red if red else self.claim.green, gates)
            if run.passed == red:
                return self._unproven(self._surprise(number, red, run), run)
            if red:
                kind = _kind_of(run.result, before.output)
                if kind in _PROVES_NOTHING:
                    reason = f"{self.when_red.capitalize()}, {_PROVES_NOTHING[kind]}, which proves nothing."
                    return self._unproven(reason, run, kind)
                failures.append((run, kind))
                gates = [run.placed]
        return self._proven(*failures[0], runs)

    def _run(self, tree: str, gates: Sequence[PlacedGate]) -> _Run:
        return _Run.of(gates, self.baseline.run(gates, tree))

    def _on_base(self, gates: Sequence[PlacedGate]) -> _Run:
        trials = self.baseline.trials(gates)
        return _Run.of(gates, [judged(placed, each, each) for placed, each in zip(gates, trials, strict=True)])

    def _surprise(self, number: int, red: bool, run: _Run) -> str:
        if run.result.outcome == "not-judged":
            return "Other tests already fail, and the output does not show that all the rest were run."
        if number == 1 and run.result.outcome == "already-failing":
            return f"No test fails {self.when_red}, apart from those that already do."
        if number == 1:
            return f"The tests pass even {self.when_red}."
        if red:
            return f"The tests are flaky: {self.when_red} they failed at first, and passed in run {number}."
        return f"The tests are flaky: on the whole change they passed at first, and did not in run {number}."

    def _proven(self, run: _Run, kind: FailureKind, runs: int) -> Proof:
        (base,) = self.baseline.trials([run.placed])
        start = "The base passes its tests." if base.passed else "What already fails on the base was set aside."
        start = start if base.result.tests else "The base has no tests for this gate to run."
        start = "The existing tests miss a deliberate defect." if self.claim.by_defect else start
        count = f"{runs} of {runs} runs"
        result = f"The named tests failed in {count} {self.when_red}, and passed in {count} {self.when_green}."
        replay = replay_commands(self.baseline.base, self.claim, run.placed, self.tests)
        reason = f"{start} {result} {_PROVES[kind]}"
        return Proof(status="proven", reason=reason, failure=kind, output=self._shown(run), replay=replay)

    def _unproven(self, reason: str, run: _Run, kind: FailureKind | None = None) -> Proof:
        replay = replay_commands(self.baseline.base, self.claim, run.placed, self.tests)
        return Proof(status="not_proven", reason=reason, failure=kind, output=self._shown(run), replay=replay)

    def _shown(self, run: _Run) -> str:
        # A traceback quotes source, and so could quote the defect.
        return (
            ""
            if run.passed or self.claim.by_defect
            else shown_output(run.result.output, self.baseline.workspace.sandbox.work)
        )


def _kind_of(result: GateResult, passing_output: str) -> FailureKind:
    if result.outcome == "command-failed":
        return classify(result.output, passing_output)
    return "timeout" if result.outcome == "timeout" else "outside-tests"


def shown_output(output: str, work: Path) -> str:
    text = _PASSED_IN_TAP.sub("", safe_to_show(output))
    for folder in (re.escape(str(work.resolve())), re.escape(str(work))):
        text = re.sub(rf"(?:file://)?{folder}/[^/\s]+/repo\b(/?)", lambda found: "" if found[1] else ".", text)
        text = re.sub(rf"{folder}(?:/[^/\s]+)?", "<sandbox>", text)
    lines = text.splitlines()[-_SHOWN_LINES:]
    return sanitize.plain("\n".join(sanitize.shorten(line, _LINE_WIDTH) for line in lines))


def replay_commands(base: str, claim: ProofTrees, placed: PlacedGate, tests: Sequence[str]) -> str:
    """Commands that repeat the proof in a checkout of the branch. They use `git apply`, which discards no edits."""
    # Python would take an edit of the same size, within the same second, for no edit.
    uncached = "PYTHONDONTWRITEBYTECODE=1 " if any(test.endswith(".py") for test in tests) else ""
    gate = uncached + shlex.join(placed.gate.argv)
    run = gate if placed.folder == "." else f"(cd {shlex.quote('./' + placed.folder)} && {gate})"
    fix = f"git --literal-pathspecs diff-tree -p --binary {base} HEAD -- {shlex.join(claim.left_out)}"
    steps = [run] if claim.by_defect else [f"{fix} | git apply -R", run, f"{fix} | git apply", run]
    commands = "\n".join(steps)
    # Commands that were cut or altered could do something else.
    return commands if len(commands) <= _REPLAY_CHARACTERS and safe_to_show(commands) == commands else ""
