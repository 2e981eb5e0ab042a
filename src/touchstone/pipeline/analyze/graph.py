"""Walks a loop's phase graph, one phase at a time."""

from touchstone.core.candidate import Review
from touchstone.core.errors import Blocked
from touchstone.core.phase_graph import REPAIR, Phase, PhaseGraph, Transition
from touchstone.core.run_state import Analysis, Artifact, Ending
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.analyze.phases import OUTPUTS, PhaseEnd, repair
from touchstone.system.mirror import Mirror

_UNREVIEWED = Review(verdict="skipped", reason="No phase of the pipeline reviewed this change.")


def is_finished(analysis: Analysis) -> bool:
    return analysis.ending is not None or analysis.concluded


def next_phase(context: PhaseContext, analysis: Analysis) -> Analysis:
    """Run one phase and choose the next. The caller saves the result, as it has been paid for."""
    graph = context.graph
    phase = graph.phase(analysis.at)
    end = repair(context, phase, analysis) if analysis.repairing else OUTPUTS[phase.output](context, phase, analysis)
    artifacts = [Artifact(phase=phase.name, text=end.artifact)] if end.artifact else []
    done = {
        "finished_phases": (*analysis.finished_phases, REPAIR if analysis.repairing else phase.name),
        "artifacts": (*analysis.artifacts, *artifacts),
        "usage": analysis.usage + context.spent,
        "repairing": phase.output == "finding"
        and end.outcome == "proposed"
        and phase.repair
        and not analysis.repairing,
    }
    after = analysis.model_copy(update={**end.conclusions, **done})
    return after if after.ending or after.repairing else _moved_on(after, graph, phase, end)


def carried_over(saved: Analysis, base: str, graph: PhaseGraph, mirror: Mirror) -> Analysis:
    """The analysis to go on from: the saved one if its patch applies to today's base, and otherwise a new one."""
    fresh = Analysis(base=base, graph_digest=graph.digest)
    if not saved.finished_phases:
        return fresh
    if saved.graph_digest != graph.digest:
        raise Blocked("pipeline-changed", "the pipeline changed during this run, which is dropped; run the loop again")
    if saved.base == base:
        return saved
    if saved.ending or (saved.candidate and not mirror.applies(base, saved.candidate.patch)):
        return fresh
    return saved.model_copy(
        update={"base": base, "candidate": saved.candidate and saved.candidate.model_copy(update={"base": base})}
    )


def _moved_on(analysis: Analysis, graph: PhaseGraph, phase: Phase, end: PhaseEnd) -> Analysis:
    way = next(transition for transition in phase.transitions if transition.outcome == end.outcome)
    taken = (*analysis.taken, f"{phase.name}:{way.outcome}")
    waiting = end.approval or (f"the pipeline pauses after {phase.name}" if way.pause else None)
    if way.target:
        _check_bounds(analysis, taken, way, graph.phase(way.target))
        return analysis.model_copy(update={"at": way.target, "taken": taken, "waiting": waiting})
    if analysis.candidate and way.publish:
        return analysis.model_copy(
            update={"concluded": True, "review": analysis.review or _UNREVIEWED, "waiting": waiting}
        )
    if phase.output == "finding" and way.outcome == "none":
        ending = Ending(reason="nothing-found", detail=end.artifact)
    else:
        ending = Ending(reason="pipeline-ended", detail=f"{phase.name} ended as {way.outcome}: {end.artifact}")
    return analysis.model_copy(update={"ending": ending})


def _check_bounds(analysis: Analysis, taken: tuple[str, ...], way: Transition, target: Phase) -> None:
    if way.max_traversals and taken.count(taken[-1]) > way.max_traversals:
        raise Blocked("cycle-exhausted", f"{taken[-1]} has been taken its {way.max_traversals} times")
    if target.max_visits and analysis.finished_phases.count(target.name) >= target.max_visits:
        raise Blocked("cycle-exhausted", f"{target.name} has had its {target.max_visits} visits")
