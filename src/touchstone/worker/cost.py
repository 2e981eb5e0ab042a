"""The most that the engine calls of one run can cost."""

from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.core.phase_graph import Phase, PipelineFile


def for_all_calls(loop: Loop, file: PipelineFile) -> EngineSettings:
    """Engine settings whose budget is the sum of the budgets of every call that the phases may make."""
    paid = [(phase, engine) for phase in file.phases if (engine := loop.engine_for(phase)).spec.metered]
    if not paid:
        return loop.engine_for(file.phases[0])
    dollars, tokens = 0.0, 0
    for phase, engine in paid:
        calls, each, reviews = _most_calls(phase, file), engine.budget, phase.output == "verdict"
        dollars += 0 if engine.is_free else calls * (each.review if reviews else each.audit)
        tokens += calls * (each.review_tokens if reviews else each.audit_tokens)
    # The limits in dollars hold as soon as one engine costs money.
    first = min((engine for _, engine in paid), key=lambda engine: engine.is_free)
    limits = {"audit": dollars, "review": dollars, "audit_tokens": tokens, "review_tokens": tokens}
    return first.model_copy(update={"budget": first.budget.model_copy(update=limits)})


def _most_calls(phase: Phase, file: PipelineFile) -> int:
    """The most engine calls of a phase. Each return to it uses up a limited transition or a limited visit."""
    bounds = [each.max_visits for each in file.phases]
    bounds += [transition.max_traversals for each in file.phases for transition in each.transitions]
    visits = phase.max_visits or 1 + sum(filter(None, bounds))
    return visits * (2 if phase.output == "finding" and phase.repair else 1)
