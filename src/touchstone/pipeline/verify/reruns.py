"""Runs chosen tests alone, and repeats them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from touchstone.config.gates import PlacedGate
from touchstone.pipeline.runners.report import FAILED, Case, CaseId, HashSeed, Selection
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.gates import GateRun, GateRunner, gate_runner

Results = dict[CaseId, list[Case]]
"""Each test's runs. A test that the runner left out has none."""
_CRASH = re.compile(
    r"heap out of memory|Fatal JavaScript .{0,40}error|Fatal Python error: .{0,60}"
    r"|Segmentation fault|\bSIG(?:SEGV|ABRT|BUS)\b"
)


@dataclass
class Reruns:
    runner: GateRunner
    placed: PlacedGate
    has_report: bool = False
    """Whether the gate has ever got as far as its test runner."""

    def of(self, tests: Iterable[CaseId], times: int, seed: HashSeed | None = None) -> Results:
        """Each test runs `times` times, unless it is left out or times out."""
        results: Results = {test: [] for test in tests}
        pending, left = list(results), times
        while pending:
            run = self.runner.run(self.placed, Selection.of(pending, left, seed))
            self.has_report |= run.report is not None
            found = _cases_of(run, pending)
            for test in pending:
                results[test] += found[test][: times - len(results[test])]
            is_over = run.report is None or run.result.outcome == "timeout"
            pending = [] if is_over else [t for t in pending if _goes_on(found[t]) and len(results[t]) < times]
            # The runner cannot repeat these, or does not report the repeats.
            left = 1
        return results


@contextmanager
def reruns(baseline: Baseline, placed: PlacedGate, tree: str) -> Iterator[Reruns]:
    with gate_runner(baseline.workspace, baseline.base, tree) as runner:
        for build in baseline.builds_before(placed):
            runner.run(build)
        yield Reruns(runner, placed)


def rerun(baseline: Baseline, placed: PlacedGate, tree: str, tests: Iterable[CaseId], times: int) -> Results:
    if not (chosen := list(tests)):
        return {}
    with reruns(baseline, placed, tree) as alone:
        return alone.of(chosen, times)


def always_passed(cases: list[Case]) -> bool:
    return bool(cases) and all(case.outcome == "passed" for case in cases)


def always_failed(cases: list[Case]) -> bool:
    return bool(cases) and all(case.outcome in FAILED for case in cases)


def is_flaky(cases: list[Case]) -> bool:
    return any(case.outcome == "passed" for case in cases) and any(case.outcome in FAILED for case in cases)


def _goes_on(cases: list[Case]) -> bool:
    """Whether to repeat a test. A file that failed to load for a cause of its own will not load next time either."""
    unloaded = any(case.outcome == "unloaded" and case.raised_in in ("", case.file) for case in cases)
    return bool(cases) and not (unloaded or any(case.cause == "timeout" or case.outcome == "skipped" for case in cases))


def _cases_of(run: GateRun, tests: list[CaseId]) -> Results:
    """A test whose file did not load, or whose gate ended before it, has that as its result."""
    reported: Results = {}
    for case in run.report.cases if run.report else ():
        reported.setdefault(case.id, []).append(case)
    outcome, output = run.result.outcome, run.result.output

    def of(test: CaseId) -> list[Case]:
        if found := reported.get(test) or reported.get(CaseId(test.file, "")):
            return found
        if outcome == "timeout":
            return [Case(*test, "failed", "timeout", output=output)]
        if run.report and not run.report.is_complete and (crash := _CRASH.search(output)):
            return [Case(*test, "failed", "error", f"The process crashed: {crash[0]}", output=output)]
        unloaded = [cases for (_, name), cases in reported.items() if not name and always_failed(cases)]
        if outcome != "passed" and not (run.report and run.report.is_complete and not unloaded):
            return unloaded[0] if unloaded else [Case(*test, "unloaded", output=output)]
        return []

    return {test: of(test) for test in tests}
