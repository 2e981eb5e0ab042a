"""Installs a commit, and runs its tests on any change to it, in the same sandbox as a run."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from touchstone.app.services import config_at, open_sandbox, provisioning
from touchstone.config.gates import PlacedGate, enabled_gates, runs_tests, targets_of
from touchstone.config.schema import EngineSettings, Target
from touchstone.core.targets import affected
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.runners.report import CaseId, Report
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.gates import GateRun
from touchstone.pipeline.verify.reruns import Results, rerun, reruns
from touchstone.pipeline.workspace import Workspace
from touchstone.state.repository import Repository
from touchstone.system.mirror import Mirror


@dataclass(frozen=True)
class Suite:
    baseline: Baseline
    targets: dict[str, Target]

    @classmethod
    def at(cls, repository: Repository, mirror: Mirror, base: str) -> "Suite":
        targets, state = targets_of(config_at(repository.config, mirror, base).settings), repository.state
        # With the default engine this refuses a machine that cannot isolate, where the answers would be in reach.
        sandbox = open_sandbox(repository, EngineSettings())
        prepared = prepare(targets, Workspace(mirror, sandbox), provisioning(repository), state.installed, base)
        return cls(
            Baseline(Workspace(mirror, sandbox, prepared), base, enabled_gates(targets), state.base_gates), targets
        )

    @property
    def mirror(self) -> Mirror:
        return self.baseline.workspace.mirror

    def reaching(self, paths: Iterable[str]) -> "TestGates":
        reached = {name: self.targets[name] for name in affected(self.targets, paths)}
        return TestGates(self.baseline, [placed for placed in enabled_gates(reached) if runs_tests(placed.gate)])


@dataclass(frozen=True)
class Outcome:
    runs: list[tuple[PlacedGate, GateRun]]

    @property
    def report(self) -> Report:
        """All the gates' cases together."""
        return Report(runners=(), cases=tuple(case for _, run in self.runs if run.report for case in run.report.cases))

    def by_gate(self, tests: Collection[CaseId]) -> Iterator[tuple[PlacedGate, list[CaseId]]]:
        """The tests that each gate reported."""
        for placed, run in self.runs:
            yield placed, [test for test in tests if run.report and test in run.report.by_id]


@dataclass(frozen=True)
class TestGates:
    baseline: Baseline
    gates: list[PlacedGate]

    def run(self, tree: str) -> Outcome:
        runs = []
        for placed in self.gates:
            with reruns(self.baseline, placed, tree) as built:
                runs.append((placed, built.runner.run(placed)))
        return Outcome(runs)

    def repeat(self, tree: str, tests: Collection[CaseId], times: int, seen: Outcome) -> Results:
        """Runs the tests alone, each with the gate that reported it in `seen`."""
        results: Results = {test: [] for test in tests}
        for placed, own in seen.by_gate(tests):
            results |= rerun(self.baseline, placed, tree, own, times)
        return results
