"""Books a whole analysis job. Its own bookings are on its runner's disk, and are lost if that runner is."""

from contextlib import suppress

from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.coordination.local_budget import LocalBudget
from touchstone.core.errors import Postponed
from touchstone.core.phase_graph import Phase, PipelineFile
from touchstone.deploy.actions.bundle import RunInTransit
from touchstone.state.store import Store


def book_analysis(store: Store, attempt: RunInTransit, *, may_have_started: bool = True) -> None:
    """Its try, and all that its calls together may spend. A job that never reached its stage uses only the try."""
    assert attempt.admission and attempt.admission.graph
    file = attempt.admission.graph.file
    budget = LocalBudget(store, attempt.progress.job, attempt)
    budget.begin_phase(_for_all_calls(store.repository.loop(attempt.progress.job.loop), file), None)
    with suppress(Postponed):  # With the budget spent, no paid call can start.
        budget.reserve("analysis", file.phases[0])
    if not may_have_started:
        budget.cancel_unused()


def _for_all_calls(loop: Loop, file: PipelineFile) -> EngineSettings:
    """An engine whose limits are the sum of every call's."""
    paid = [(phase, engine) for phase in file.phases if (engine := loop.engine_for(phase)).spec.metered]
    if not paid:
        return loop.engine_for(file.phases[0])
    dollars, tokens = 0.0, 0
    for phase, engine in paid:
        calls, each, reviews = _most_calls(phase, file), engine.budget, phase.output == "verdict"
        dollars += calls * (each.review if reviews else each.audit)
        tokens += calls * (each.review_tokens if reviews else each.audit_tokens)
    first = paid[0][1]
    limits = {"audit": dollars, "review": dollars, "audit_tokens": tokens, "review_tokens": tokens}
    return first.model_copy(update={"budget": first.budget.model_copy(update=limits)})


def _most_calls(phase: Phase, file: PipelineFile) -> int:
    """Every way back to a phase uses up a bounded transition or a bounded visit."""
    bounds = [each.max_visits for each in file.phases]
    bounds += [way.max_traversals for each in file.phases for way in each.transitions]
    visits = phase.max_visits or 1 + sum(filter(None, bounds))
    return visits * (2 if phase.output == "finding" and phase.repair else 1)
