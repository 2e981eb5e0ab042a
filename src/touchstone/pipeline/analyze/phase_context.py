"""What a phase works with: its engine, the workspace and the budget."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from touchstone.config.loop import Loop
from touchstone.core.errors import Blocked
from touchstone.core.paths import permits
from touchstone.core.phase_graph import Phase, PhaseGraph
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.core.usage import Usage
from touchstone.pipeline.leads.finder import LeadFinder
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.coordination import CallBudget
from touchstone.ports.engine import Engine, Record
from touchstone.ports.sandbox import Role, SandboxSession
from touchstone.system.changes import Changes
from touchstone.system.copies.working_copy import WorkingCopy

log = logging.getLogger(__name__)
PHASE_VARIABLE = "TOUCHSTONE_PHASE"


@dataclass
class PhaseContext:
    """`sections` are what the context providers gave."""

    loop: Loop
    engine: Callable[[], Engine]
    baseline: Baseline
    admission: Admission
    sections: Sequence[Section]
    budget: CallBudget
    finder: LeadFinder
    spent: Usage = field(default_factory=Usage)
    left_out: Sequence[str] = ()
    record: Record = field(default_factory=Record)
    """The record of the latest engine call."""

    @property
    def workspace(self) -> Workspace:
        return self.baseline.workspace

    @property
    def graph(self) -> PhaseGraph:
        assert self.admission.graph
        return self.admission.graph

    def tree_before(self, analysis: Analysis) -> str | None:
        """The files as earlier phases left them; None for the base."""
        if candidate := analysis.candidate:
            return Changes.of_patch(self.workspace.mirror, candidate.base, candidate.patch).tree
        return self.admission.revision.tree if self.admission.revision else None

    @contextmanager
    def calling(self, name: str, phase: Phase, copy: WorkingCopy) -> Iterator[tuple[Engine, SandboxSession, Record]]:
        """Reserves and settles one engine call. The engine gets the reservation's limits, which a fleet may lower."""
        record = self.record = Record()
        self.engine()  # A missing key is found before anything is booked.
        with self.workspace.session(copy, Role.AGENT) as session:
            self.budget.reserve(name, phase)
            try:
                log.info("%s: %s by %s", self.loop.name, name, self.loop.engine_for(phase).name)
                supplies = replace(session.supplies, env={**session.supplies.env, PHASE_VARIABLE: name})
                yield self.engine(), replace(session, supplies=supplies), record
            finally:
                self.spent += record.usage
                self.budget.settle(name, record)

    def changes_allowed(self, phase: Phase, start: str | None, copy: WorkingCopy) -> Changes | None:
        """The whole change so far; None if this phase added nothing. Refuses what its policy does not allow."""
        mirror, base, tree = self.workspace.mirror, self.admission.base, copy.final_tree()
        self.left_out = copy.left_out
        whole = Changes.between(mirror, base, tree)
        own = [change.path for change in (Changes(mirror, start, tree) if start else whole).files]
        if own and phase.mutation == "read-only":
            raise Blocked("read-only-violated", f"{phase.name} is read-only, and changed {own[0]}")
        if phase.mutation == "allowlist" and (outside := [path for path in own if not permits(phase.allowlist, path)]):
            raise Blocked("allowlist-violated", f"{phase.name} changed {outside[0]}, which is not on its allowlist")
        return whole if own else None
