"""The pipeline as a picture, drawn from the tables that the runner itself follows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from touchstone.config.phases.rules import may_publish
from touchstone.core.phase_graph import REPAIR, Phase, PipelineFile, Transition
from touchstone.pipeline.stages import STAGES

_SHORTCUTS = {"admit": "held", "verify": "refused"}


@dataclass(frozen=True)
class Arrow:
    start: str
    end: str
    label: str = ""


def arrows(pipeline: PipelineFile) -> list[Arrow]:
    stages: list[str] = [*STAGES]
    split = stages.index("analyze")
    before, after = [*stages[:split], _node(pipeline.start)], stages[split + 1 :]
    return [
        *_chain(before),
        *(arrow for phase in pipeline.phases for arrow in _leaving(phase, pipeline)),
        *_chain(after),
    ]


def _chain(stages: Sequence[str]) -> Iterator[Arrow]:
    for start, end in pairwise(stages):
        yield Arrow(start, end)
        if start in _SHORTCUTS:
            yield Arrow(start, "record", _SHORTCUTS[start])


def _leaving(phase: Phase, pipeline: PipelineFile) -> Iterator[Arrow]:
    start, repaired = _node(phase.name), []
    for way in phase.transitions:
        end = _node(way.target) if way.target else "verify" if may_publish(pipeline, phase, way) else "record"
        label = _label(way, pipeline)
        yield Arrow(start, end, label)
        if phase.output == "finding" and phase.repair and way.outcome == "proposed":
            yield Arrow(start, f"{REPAIR} of {phase.name}", "a gate fails")
            repaired.append(Arrow(f"{REPAIR} of {phase.name}", end, label))
    yield from repaired


def _label(way: Transition, pipeline: PipelineFile) -> str:
    visits = next((phase.max_visits for phase in pipeline.phases if phase.name == way.target), None)
    notes = (
        way.outcome,
        "after approval" if way.pause else "",
        f"traversals: at most {way.max_traversals}" if way.max_traversals else "",
        f"visits: at most {visits}" if visits else "",
    )
    return ", ".join(filter(None, notes))


def _node(phase: str) -> str:
    """A phase may be named like a stage, and is not that stage."""
    return f"{phase} phase" if phase in STAGES else phase


def as_mermaid(drawn: list[Arrow]) -> str:
    names = dict.fromkeys(name for arrow in drawn for name in (arrow.start, arrow.end))
    node = {name: f"n{number}" for number, name in enumerate(names)}
    lines = ["flowchart TD", *(f'    {node[name]}["{name}"]' for name in names)]
    for arrow in drawn:
        label = f'|"{arrow.label}"|' if arrow.label else ""
        lines.append(f"    {node[arrow.start]} -->{label} {node[arrow.end]}")
    return "\n".join(lines)


def as_text(drawn: list[Arrow]) -> str:
    lines = []
    for start, leaving in groupby(drawn, key=lambda arrow: arrow.start):
        lines += [start, *(f"  --> {arrow.end}" + (f"  ({arrow.label})" if arrow.label else "") for arrow in leaving)]
    return "\n".join(lines)
