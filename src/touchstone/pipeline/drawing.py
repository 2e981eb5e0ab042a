"""The pipeline as a picture, drawn from the tables that the runner itself follows."""

from dataclasses import dataclass
from itertools import groupby, pairwise

from touchstone.pipeline.stages import STAGES


@dataclass(frozen=True)
class Arrow:
    start: str
    end: str
    label: str = ""


def arrows() -> list[Arrow]:
    steps = [step for stage in STAGES for step in (("audit", "repair", "review") if stage == "analyze" else [stage])]
    shortcuts = {"admit": "held", "audit": "nothing found", "verify": "refused"}
    found = [Arrow(start, end) for start, end in pairwise(steps)]
    found += [Arrow(start, "record", label) for start, label in shortcuts.items()]
    return sorted(found, key=lambda arrow: steps.index(arrow.start))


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
