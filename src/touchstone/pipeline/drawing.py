"""The pipeline as a picture, drawn from the tables that the runner itself follows."""

from dataclasses import dataclass
from itertools import groupby, pairwise

from touchstone.pipeline.analyze import PHASES
from touchstone.pipeline.stages import STAGES


@dataclass(frozen=True)
class Arrow:
    start: str
    end: str
    label: str = ""


def arrows() -> list[Arrow]:
    steps = [step for stage in STAGES for step in (PHASES if stage == "analyze" else [stage])]
    shortcuts = {"admit": "held", "audit": "nothing found", "verify": "refused"}
    found = [Arrow(start, end) for start, end in pairwise(steps)]
    found += [Arrow(start, "record", label) for start, label in shortcuts.items()]
    return sorted(found, key=lambda arrow: steps.index(arrow.start))


def as_mermaid(drawn: list[Arrow]) -> str:
    names = list(dict.fromkeys(name for arrow in drawn for name in (arrow.start, arrow.end)))
    nodes = [f'    n{number}["{name}"]' for number, name in enumerate(names)]
    links = [
        f"""    n{names.index(arrow.start)} -->{f'|"{arrow.label}"|' if arrow.label else ""} n{names.index(arrow.end)}"""
        for arrow in drawn
    ]
    return "\n".join(["flowchart TD", *nodes, *links])


def as_text(drawn: list[Arrow]) -> str:
    lines = []
    for start, leaving in groupby(drawn, key=lambda arrow: arrow.start):
        lines += [start, *(f"  --> {arrow.end}" + (f"  ({arrow.label})" if arrow.label else "") for arrow in leaving)]
    return "\n".join(lines)
