"""Runs gates on a change, and judges each result against the base's: test by test, where the runner reports."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from touchstone.config.gates import PlacedGate
from touchstone.core.candidate import ACCEPTED, FailedTest, GateResult
from touchstone.pipeline.runners.report import NO_REPORT, CaseId, Report
from touchstone.pipeline.verify.baseline import Baseline, Trial, is_set_aside
from touchstone.pipeline.verify.gates import run_gates
from touchstone.pipeline.verify.reruns import always_failed, always_passed, is_flaky, rerun
from touchstone.pipeline.verify.shown import shown_failure, shown_name, shown_names
from touchstone.pipeline.verify.tally import could_hide_a_failure, newly_failing

_MOST_RERUN = 20
_SHOWN_FAILURES, _LISTED_FAILURES = 10, 20
# With 5 runs and then 15 more, a test that fails one time in four is found out in 99.7% of cases.
_RUNS, _FURTHER_RUNS = 5, 15


class _Verdicts(NamedTuple):
    """What became of the tests that failed on the change and not on the base."""

    broken: list[CaseId]
    flaky: list[CaseId]
    unclear: list[CaseId]


@dataclass(frozen=True)
class Judge:
    baseline: Baseline
    tree: str

    def run(self, gates: Sequence[PlacedGate]) -> list[Trial]:
        """The judged results of the gates, up to the first that the change fails."""
        results = []
        for placed, after in zip(gates, self._unjudged(gates), strict=False):
            results.append(self._judged(placed, after))
            if results[-1].result.outcome not in ACCEPTED:
                break
        return results

    def after_builds(self, placed: PlacedGate) -> Trial:
        """One gate's result, or that of a build before it which the change fails."""
        return self.run([*self.baseline.builds_before(placed), placed])[-1]

    def _unjudged(self, gates: Sequence[PlacedGate]) -> list[Trial]:
        """There is one copy at a time, so the gates go on past failed tests, which are looked into afterwards."""
        baseline, results = self.baseline, []
        before = baseline.trials(gates)
        slow = [is_set_aside(*pair) and pair[1].result.outcome == "timeout" for pair in zip(gates, before, strict=True)]
        wanted = [placed for placed, skipped in zip(gates, slow, strict=True) if not skipped]
        with closing(run_gates(wanted, baseline.workspace, baseline.base, self.tree)) as running:
            for placed, trial, skipped in zip(gates, before, slow, strict=True):
                results.append(after := trial if skipped else Trial.of(next(running)))
                if not is_judged_by_test(trial, after) and judged(placed, trial, after).outcome not in ACCEPTED:
                    break
        return results

    def _judged(self, placed: PlacedGate, after: Trial) -> Trial:
        (before,) = self.baseline.trials([placed])
        if not (after.report and is_judged_by_test(before, after)):
            return after.model_copy(update={"result": judged(placed, before, after)})
        verdicts = self._verdicts(placed, after.report)
        (before,) = self.baseline.trials([placed])
        known = {
            "failing": shown_names(after.report.failed.difference(*verdicts)),
            "flaky": shown_names(verdicts.flaky),
        }
        named = [
            self._described(test, before, after.report)
            for test in (verdicts.broken or verdicts.unclear)[:_SHOWN_FAILURES]
        ]
        if verdicts.broken:
            output = _with_list(after.result.output, [str(test) for test in verdicts.broken])
            return after.ending_as(outcome="command-failed", output=output, newly_failing=tuple(named), **known)
        is_exact = after.report.is_complete and not verdicts.unclear
        outcome = "already-failing" if is_exact else "not-judged"
        return after.ending_as(outcome=outcome, newly_failing=tuple(named), **known)

    def _verdicts(self, placed: PlacedGate, after: Report) -> _Verdicts:
        baseline = self.baseline
        before = baseline.trials([placed])[0].report or NO_REPORT
        suspects = _newly_failed(before, after)
        if new := [test for test in suspects if before.is_complete and test not in before.by_id]:
            return _Verdicts([*(test for test in suspects if test not in new), *new], [], [])
        tried, untried = suspects[:_MOST_RERUN], suspects[_MOST_RERUN:]
        old = rerun(baseline, placed, baseline.base, tried, _RUNS)
        steady = [test for test in tried if not is_flaky(old[test])]
        now = rerun(baseline, placed, self.tree, steady, _RUNS)
        doubtful = [
            test for test in steady if old[test] and not (always_passed(old[test]) and always_failed(now[test]))
        ]
        for test, cases in rerun(baseline, placed, baseline.base, doubtful, _FURTHER_RUNS).items():
            old[test] += cases
        if any(always_failed(old[test]) for test in tried):
            # A result that an earlier run kept may no longer hold, as when a test depends on the date.
            before = baseline.trials([placed], fresh=True)[0].report or before
        verdicts = _Verdicts([], [], [])
        for test in tried:
            if is_flaky(old[test]):
                verdicts.flaky.append(test)
            elif always_failed(old[test]) and test in before.passed:
                # It needs the other tests, so running it alone shows nothing.
                is_same = old[test][0].error == after.by_id[test].error
                (verdicts.unclear if is_same else verdicts.broken).append(test)
            elif not always_failed(old[test]):
                (verdicts.unclear if always_passed(now[test]) else verdicts.broken).append(test)
        (verdicts.broken or verdicts.unclear).extend(untried)
        return verdicts

    def _described(self, test: CaseId, before: Trial, after: Report) -> FailedTest:
        report = before.report or NO_REPORT
        case = report.by_id.get(test)
        was = case.outcome if case else "loaded" if not test.name and test.file in report.files else "not there"
        failure = shown_failure(after.by_id[test], self.baseline.workspace.sandbox.work)
        return FailedTest(name=shown_name(test), before=was, after=failure)


def is_judged_by_test(before: Trial, after: Trial) -> bool:
    """Whether tests failed and both reports can be compared. A script may hide a failure and exit 0."""
    has_ended = after.result.outcome in ("passed", "command-failed")
    return bool(has_ended and after.report and after.report.failed and (before.report or not before.result.tests))


def _newly_failed(before: Report, after: Report) -> list[CaseId]:
    return sorted(test for test in after.failed - before.failed if CaseId(test.file, "") not in before.failed)


def judged(placed: PlacedGate, before: Trial, after: Trial) -> GateResult:
    """`after`, with an accepted outcome if its output shows that it fails only as it did `before`."""
    result = after.result
    if after.passed or before.passed:
        return result
    if is_set_aside(placed, before):
        # The change may add the first test, or a fault that a step before the broken one finds.
        return result.model_copy(update={"outcome": "set-aside"}) if is_set_aside(placed, after) else result
    if result.outcome != before.result.outcome:
        return result
    if new := newly_failing(before.tally, after.tally):
        return result.model_copy(update={"output": _with_list(result.output, new)})
    if before.could_not_run or before.is_silent:
        return result
    is_exact = before.is_comparable and not could_hide_a_failure(before.tally, after.tally)
    outcome = "already-failing" if is_exact else "not-judged"
    return result.model_copy(update={"outcome": outcome, "failing": shown_names(after.failing)})


def _with_list(output: str, failures: Sequence[str]) -> str:
    listed = "".join(f"\n  {shown_name(name)}" for name in failures[:_LISTED_FAILURES])
    return f"{output}\n\nThese did not fail before the change:{listed}"
