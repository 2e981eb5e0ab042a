"""Counts how often tests fail on the base, and how many passes it takes to show that one no longer does."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import comb
from pathlib import Path

from pydantic import BaseModel, ValidationError

from touchstone import __version__
from touchstone.config.gates import PlacedGate
from touchstone.pipeline.leads.test_runs import Suite, run_suite
from touchstone.pipeline.runners.report import FAILED, Case, CaseId, Report
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.reruns import reruns
from touchstone.system import folders

REPEATS = 5
"""The repeats in one round. They may share a hash seed, so only whole rounds count as independent."""
MOST_ROUNDS, MOST_SUITE_RUNS = 30, 20
_ENOUGH_FAILURES, _QUIET_ROUNDS = 5, 10
_MOST_TESTS = 200


class Rate(BaseModel):
    """How many independent tries there were, and how many held a failure."""

    tries: int = 0
    failures: int = 0

    def chance_of(self, passes: int) -> float:
        """The chance that an unchanged test passes so many more tries, with a uniform prior on its failure rate."""
        return comb(self.tries + 1, self.failures + 1) / comb(self.tries + passes + 1, self.failures + 1)


class Counts(BaseModel):
    """One test on the base. A try `alone` is a round, and `changes` counts how often its outcome changed in them."""

    failure: Case | None = None
    in_suite: Rate = Rate()
    alone: Rate = Rate()
    changes: int = 0

    @property
    def is_flaky_alone(self) -> bool:
        """One change is not enough: rounds share a copy, and a test may leave a file that decides the next run."""
        return self.changes > 1

    @property
    def is_flaky(self) -> bool:
        return self.is_flaky_alone or 0 < self.in_suite.failures < self.in_suite.tries


class _SuiteCounts(BaseModel):
    """A test that has no counts passed in all `runs`, or did not run."""

    runs: int = 0
    tests: dict[str, Counts] = {}


class _Kept(BaseModel):
    """`earlier` names the tests that were flaky on the base before."""

    base: str = ""
    suites: dict[str, _SuiteCounts] = {}
    earlier: list[str] = []


def within(placed: PlacedGate, most: int) -> Iterator[int]:
    """Counts from 1, and stops once the series has taken as long as the gate may."""
    end = time.monotonic() + placed.gate.timeout_seconds
    for number in range(1, most + 1):
        yield number
        if time.monotonic() > end:
            return


@dataclass
class Rates:
    """The counts are kept for the base's tree, so that a later run goes on from them."""

    baseline: Baseline

    def of(self, suite: Suite, test: CaseId) -> Counts:
        counts = self._suite(suite)
        return counts.tests.get(str(test)) or Counts(in_suite=Rate(tries=counts.runs))

    def flaky(self, suite: Suite) -> list[CaseId]:
        counted = self._suite(suite).tests
        return sorted(test for test in suite.report.by_id if str(test) in counted and counted[str(test)].is_flaky)

    def suite_runs(self, suite: Suite) -> int:
        return self._suite(suite).runs

    @property
    def earlier(self) -> list[str]:
        return self._kept.earlier

    def run_suite(self, suite: Suite) -> None:
        self._add(self._suite(suite), run_suite(self.baseline, suite.placed, self.baseline.base))
        self._save()

    def measure_in_suite(self, suite: Suite, test: CaseId) -> None:
        for _ in within(suite.placed, MOST_SUITE_RUNS - self.suite_runs(suite)):
            if (counts := self.of(suite, test)).is_flaky and counts.in_suite.failures >= _ENOUGH_FAILURES:
                return
            self.run_suite(suite)

    def measure_alone(self, suite: Suite, test: CaseId) -> None:
        """Repeats the test by itself, as it will be when a change is checked. This is done once for each base."""
        if (counts := self.of(suite, test)).alone.tries:
            return
        outcomes: list[bool] = []
        # A test that often fails in the suite soon shows whether it does so alone.
        seen = counts.in_suite
        quiet = min(_QUIET_ROUNDS, 3 * seen.tries // seen.failures) if counts.is_flaky else _QUIET_ROUNDS
        with reruns(self.baseline, suite.placed, self.baseline.base) as alone:
            for number in within(suite.placed, MOST_ROUNDS):
                cases = [case for case in alone.of([test], REPEATS)[test] if case.outcome != "skipped"]
                failed = [case for case in cases if case.outcome in FAILED]
                outcomes += [case.outcome in FAILED for case in cases]
                counts.failure = counts.failure or next(iter(failed), None)
                counts.alone = Rate(tries=number, failures=counts.alone.failures + bool(failed))
                counts.changes = sum(a != b for a, b in pairwise(outcomes))
                is_known = counts.alone.failures >= _ENOUGH_FAILURES and counts.is_flaky_alone
                is_steady = not counts.is_flaky_alone and len(set(outcomes[-REPEATS:])) == 1
                if is_known or not cases or (number >= quiet and is_steady):
                    break
        self._suite(suite).tests[str(test)] = counts
        self._save()

    def _suite(self, suite: Suite) -> _SuiteCounts:
        key = _digest(suite.placed)
        if key not in self._kept.suites:
            self._add(self._kept.suites.setdefault(key, _SuiteCounts()), suite.report)
        return self._kept.suites[key]

    @staticmethod
    def _add(counts: _SuiteCounts, report: Report) -> None:
        for test in sorted(report.failed):
            if test.name and len(counts.tests) < _MOST_TESTS:
                counts.tests.setdefault(str(test), Counts(in_suite=Rate(tries=counts.runs)))
        counts.runs += 1
        for test, case in report.by_id.items():
            if (known := counts.tests.get(str(test))) and case.outcome != "skipped":
                has_failed = case.outcome in FAILED
                known.in_suite = Rate(tries=known.in_suite.tries + 1, failures=known.in_suite.failures + has_failed)
                known.failure = known.failure or (case if has_failed else None)

    @cached_property
    def _kept(self) -> _Kept:
        workspace, kept = self.baseline.workspace, _Kept()
        base = _digest((__version__, workspace.mirror.tree_of(self.baseline.base), workspace.prepared.resolved))
        if self._file:
            with suppress(OSError, ValidationError):
                kept = _Kept.model_validate_json(self._file.read_bytes())
        if kept.base == base:
            return kept
        counted = {name: counts for suite in kept.suites.values() for name, counts in suite.tests.items()}
        flaky = [name for name, counts in counted.items() if counts.is_flaky]
        untried = [name for name in kept.earlier if name not in counted]
        return _Kept(base=base, earlier=[*flaky, *untried][:_MOST_TESTS])

    @property
    def _file(self) -> Path | None:
        return self.baseline.file and self.baseline.file.with_name("test-rates.json")

    def _save(self) -> None:
        if self._file:
            folders.write_privately(self._file, self._kept.model_dump_json().encode())


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
