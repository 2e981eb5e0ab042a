"""Runs agents and gates on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.analyze.phases import next_phase
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.verify.checks import check_base_gates, check_candidate
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.context import ContextProvider
from touchstone.ports.coordination import CallBudget
from touchstone.ports.engine import Engine
from touchstone.ports.installer import Provisioning
from touchstone.ports.sandbox import Role


@dataclass
class LocalExecutor:
    """`cache` is the folder for installed dependencies, and `workspace` gives one that has none of them yet."""

    loop: Loop
    workspace: Callable[[], Workspace]
    provisioning: Provisioning
    cache: Path
    make_engine: Callable[[EngineSettings], Engine]
    providers: Sequence[ContextProvider]
    budget: CallBudget
    _prepared: tuple[str, Workspace] | None = None

    def is_independent(self) -> bool:
        return self.workspace().sandbox.is_independent

    def check_engine(self) -> None:
        self._engine()

    def context(self, admission: Admission) -> Sequence[Section]:
        workspace = self._prepared_for(admission)
        with workspace.copy(admission.base) as copy, workspace.session(copy, Role.GATE) as session:
            return [provider.section(session) for provider in self.providers]

    def step(self, admission: Admission, analysis: Analysis, context: Sequence[Section]) -> Analysis:
        workspace = self._prepared_for(admission)
        if admission.gates_first and not analysis.finished_phases:
            check_base_gates(self.loop, workspace, admission.base)
        return next_phase(PhaseContext(self.loop, self._engine, workspace, admission, context, self.budget), analysis)

    def verify(self, admission: Admission, candidate: Candidate) -> Verification:
        return check_candidate(self.loop, self._prepared_for(admission), candidate)

    def _engine(self) -> Engine:
        return self.make_engine(self.budget.engine_settings())

    def _prepared_for(self, admission: Admission) -> Workspace:
        """The prepare stage, once for each base."""
        if self._prepared is None or self._prepared[0] != admission.base:
            installed = prepare(self.loop.all_targets, self.workspace(), self.provisioning, self.cache, admission.base)
            rules = Path(admission.harness.folder) if admission.harness and admission.harness.folder else None
            self._prepared = admission.base, replace(self.workspace(), prepared=installed, rules=rules)
        return self._prepared[1]
