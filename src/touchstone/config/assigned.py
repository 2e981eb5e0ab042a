"""Adapts a loop to one job from the hub. It keeps its engine, limits and labels, but not its source or attachments."""

from dataclasses import replace

from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings
from touchstone.core.catalog import FIXER_ENGINE
from touchstone.core.leads import Assignment
from touchstone.core.phase_graph import PhaseGraph

_COMMAND_ENGINE = "campaign-command"


def assigned_loop(loop: Loop, assignment: Assignment | None) -> Loop:
    """A campaign's change needs no failing test, unless the loop asks for one. A shared rule's fix does."""
    if assignment is None:
        return loop
    settings, own = loop.config.settings, loop.settings
    expects = bool(own.expect_proof) if assignment.campaign else own.expect_proof is not False
    work: dict[str, object] = {"source": None, "attachment": [], "expect_proof": expects}
    changed: dict[str, object] = {"loop": settings.loop | {loop.name: own.model_copy(update=work)}}
    if assignment.command:
        fixer = EngineSettings(name=FIXER_ENGINE, argv=list(assignment.command))
        changed["engine"] = settings.engine.model_copy(update={_COMMAND_ENGINE: fixer})
    return Loop(loop.name, replace(loop.config, settings=settings.model_copy(update=changed)), loop.config_path)


def assigned_graph(graph: PhaseGraph, assignment: Assignment | None) -> PhaseGraph:
    """A campaign's command makes the change, and the loop's engine still reviews it."""
    if not (assignment and assignment.command):
        return graph
    first, *others = graph.file.phases
    phases = [first.model_copy(update={"engine": _COMMAND_ENGINE, "repair": False}), *others]
    return graph.model_copy(update={"file": graph.file.model_copy(update={"phases": phases})})
