"""The stages that run untrusted code, behind one seam, so that they can run on another machine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from touchstone.app.access import Access
from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.context.attachments import gather_attachments
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.phase_graph import Phase
from touchstone.core.run_state import Admission, Analysis, Attachments
from touchstone.pipeline.analyze.graph import next_phase
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.stages import Stage
from touchstone.pipeline.verify.checks import check_base_gates, verify
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.engine import Engine, Record


class Executor(Protocol):
    def is_independent(self) -> bool:
        """Whether the agent can in no way affect the gates. Raises if there is no usable sandbox."""

    def check_engine(self) -> None:
        """Raise if the engine could not start, as for a missing key."""

    def attachments(self, admission: Admission) -> Attachments: ...

    def step(self, admission: Admission, analysis: Analysis, attachments: Attachments) -> Analysis:
        """Run the next phase, which calls the engine at most once."""

    def verify(self, admission: Admission, candidate: Candidate) -> Verification: ...


@dataclass
class LocalExecutor:
    """`engine_settings` are held to what is left of the budget. `book` and `report` hear of each call."""

    loop: Loop
    access: Access
    cache: Path
    engine_settings: Callable[[], EngineSettings]
    report: Callable[[str, Record], None]
    book: Callable[[str, Phase], None]
    _prepared_for: str | None = None

    def is_independent(self) -> bool:
        return self.access.workspace("verify").sandbox.is_independent

    def check_engine(self) -> None:
        self._engine()

    def attachments(self, admission: Admission) -> Attachments:
        return gather_attachments(self.loop, self._workspace("analyze", admission), admission.base)

    def step(self, admission: Admission, analysis: Analysis, attachments: Attachments) -> Analysis:
        workspace = self._workspace("analyze", admission)
        if admission.gates_first and not analysis.finished_phases:
            check_base_gates(self.loop, workspace, admission.base)
        context = PhaseContext(self.loop, self._engine, workspace, admission, attachments, self.report, self.book)
        return next_phase(context, analysis)

    def verify(self, admission: Admission, candidate: Candidate) -> Verification:
        return verify(self.loop, self._workspace("verify", admission), candidate)

    def _engine(self) -> Engine:
        return self.access.engine("analyze", self.engine_settings())

    def _workspace(self, stage: Stage, admission: Admission) -> Workspace:
        if self._prepared_for != admission.base:
            prepared = prepare(self.loop.all_targets, self.access.workspace("prepare"), self.cache, admission.base)
            self.access.furnish(prepared, admission.harness)
            self._prepared_for = admission.base
        return self.access.workspace(stage)
