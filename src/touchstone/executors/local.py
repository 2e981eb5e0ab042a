"""Runs agents and gates on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from touchstone.config.gates import enabled_gates
from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.leads import Found
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.analyze.phases import next_phase
from touchstone.pipeline.audit.first_phase import first_phase
from touchstone.pipeline.leads.finder import LeadFinder
from touchstone.pipeline.leads.verification import with_lead_and_rule
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.checks import check_base, check_candidate
from touchstone.pipeline.verify.memo import Memo
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.context import ContextProvider
from touchstone.ports.coordination import CallBudget
from touchstone.ports.engine import Engine
from touchstone.ports.installer import Provisioning
from touchstone.ports.repository_map import Mapper
from touchstone.ports.sandbox import Role
from touchstone.ports.source import Scanner
from touchstone.state.folder import StateFolder


@dataclass
class LocalExecutor:
    """`workspace` gives a workspace that has no dependencies installed yet."""

    loop: Loop
    workspace: Callable[[], Workspace]
    provisioning: Provisioning
    state: StateFolder
    make_engine: Callable[[EngineSettings], Engine]
    providers: Sequence[ContextProvider]
    budget: CallBudget
    mapper: Mapper
    scanner: Scanner | None
    memo: Memo = field(default_factory=Memo)
    _baseline: Baseline | None = None
    _finder: LeadFinder | None = None

    def is_independent(self) -> bool:
        return self.workspace().sandbox.is_independent

    def check_engine(self) -> None:
        self._engine()

    def context(self, admission: Admission) -> Sequence[Section]:
        workspace = self._baseline_for(admission).workspace
        with workspace.copy(admission.base) as copy, workspace.session(copy, Role.GATE) as session:
            return [provider.section(session) for provider in self.providers]

    def find_leads(self, admission: Admission) -> Found:
        return self._finder_for(admission).find(admission)

    def step(self, admission: Admission, analysis: Analysis, context: Sequence[Section]) -> Analysis:
        loop, baseline = self.loop.at(admission.base), self._baseline_for(admission)
        sections = [*context, *check_base(loop, baseline)]
        phase = PhaseContext(
            loop, self._engine, baseline, admission, sections, self.budget, self._finder_for(admission)
        )
        return next_phase(phase, analysis) if analysis.finished_phases else first_phase(phase, analysis, self.mapper)

    def verify(self, admission: Admission, candidate: Candidate) -> Verification:
        loop, baseline = self.loop.at(admission.base), self._baseline_for(admission)
        verification = check_candidate(loop, baseline, candidate, lead=admission.lead, gates_only=admission.gates_only)
        return with_lead_and_rule(verification, self._finder_for(admission), admission, candidate)

    def _finder_for(self, admission: Admission) -> LeadFinder:
        base = admission.base
        if self._finder is None or self._finder.base != base:
            baseline = partial(self._baseline_for, admission)
            self._finder = LeadFinder(self.loop.at(base), base, self.workspace(), baseline, self.scanner, self.mapper)
        return self._finder

    def _engine(self) -> Engine:
        return self.make_engine(self.budget.engine_settings())

    def _baseline_for(self, admission: Admission) -> Baseline:
        """The base's baseline. The first call for a base runs the prepare stage."""
        base = admission.base
        if self._baseline is None or self._baseline.base != base:
            targets = self.loop.at(base).all_targets
            installed = prepare(targets, self.workspace(), self.provisioning, self.state.installed, base)
            rules = Path(admission.harness.folder) if admission.harness and admission.harness.folder else None
            workspace = replace(self.workspace(), prepared=installed, rules=rules)
            self._baseline = Baseline(workspace, base, enabled_gates(targets), self.state.base_gates, self.memo)
        return self._baseline
