"""Runs an audit's first phase with a map of the repository, and adds what the engine read to its result."""

from touchstone.core.run_state import Analysis, Section
from touchstone.pipeline.analyze.phase_context import PhaseContext
from touchstone.pipeline.analyze.phases import next_phase
from touchstone.pipeline.audit.reading import reading_of
from touchstone.ports.repository_map import Mapper, short_map

_MAP_CHARACTERS = 8_000
_MAP_HEADING = "Map of the repository: how many files use and test each file, and its main definitions by line"


def first_phase(context: PhaseContext, analysis: Analysis, mapper: Mapper) -> Analysis:
    base, focus, workspace = context.admission.base, context.admission.focus, context.workspace
    if focus is None:
        return next_phase(context, analysis)
    found = mapper.map_of(base, workspace.sandbox)
    if text := short_map(found, _MAP_CHARACTERS, first=list(focus.files)):
        context.sections = [Section(_MAP_HEADING, text), *context.sections]
    after = next_phase(context, analysis)
    return after.model_copy(update={"reading": reading_of(context.record, focus, found, workspace.mirror, base)})
