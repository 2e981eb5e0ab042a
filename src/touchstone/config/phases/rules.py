"""Rules between the keys of a pipeline file."""

from collections.abc import Collection, Iterator

from touchstone.config.checks.faults import Fault, conflict, quoted, suggest
from touchstone.config.phases.routes import route_faults
from touchstone.config.toml.lines import Key
from touchstone.core.phase_graph import FIXED_OUTCOMES, REPAIR, Phase, PipelineFile

_OUTPUTS_TAKING = {
    "required_headings": ("markdown",),
    "json_schema": ("json",),
    "repair": ("finding",),
    "approval_conditions": ("markdown", "json"),
    "stop_conditions": ("markdown", "json"),
}


def broken_pipeline_rules(file: PipelineFile) -> Iterator[Fault]:
    for index, phase in enumerate(file.phases):
        key = ("phases", index)
        if phase.name == REPAIR:
            yield Fault("reserved-name", (*key, "name"), "this is the name of a finding's own repair; choose another")
        yield from _misplaced_keys(key, phase)
        yield from _outcomes((*key, "transitions"), phase, file.terminal_outcomes)
    yield from route_faults(file)


def unknown_engines(file: PipelineFile, engines: Collection[str]) -> Iterator[Fault]:
    for index, phase in enumerate(file.phases):
        if phase.engine and phase.engine not in engines:
            hint = suggest(phase.engine, engines, "declare it as a table under [engine]")
            yield Fault("unknown-engine", ("phases", index, "engine"), f"unknown engine {quoted(phase.engine)}{hint}")


def _misplaced_keys(key: Key, phase: Phase) -> Iterator[Fault]:
    for name, outputs in _OUTPUTS_TAKING.items():
        if name in phase.model_fields_set and phase.output not in outputs:
            yield conflict((*key, name), f"only output = {' or '.join(map(quoted, outputs))} takes this; remove it")
    if phase.output == "verdict" and phase.mutation != "read-only":
        yield conflict((*key, "mutation"), "a reviewer cannot change files; remove this")
    elif phase.mutation == "allowlist" and not phase.allowlist:
        yield Fault("incomplete-keys", (*key, "mutation"), 'this needs its paths; add allowlist = ["docs/"]')
    elif phase.allowlist and phase.mutation != "allowlist":
        yield conflict((*key, "allowlist"), 'this needs mutation = "allowlist"; set that, or remove this')
    for number, way in enumerate(phase.transitions):
        if way.target and "publish" in way.model_fields_set:
            yield conflict((*key, "transitions", number, "publish"), "only an end takes this; remove it or the target")
        if way.max_traversals and not way.target:
            message = "an end is taken only once; remove this, or add a target"
            yield conflict((*key, "transitions", number, "max_traversals"), message)


def _outcomes(key: Key, phase: Phase, terminal: list[str]) -> Iterator[Fault]:
    fixed, given = FIXED_OUTCOMES.get(phase.output, ()), [way.outcome for way in phase.transitions]
    for number, way in enumerate(phase.transitions):
        place, outcome = (*key, number, "outcome"), quoted(way.outcome)
        if way.outcome in given[:number]:
            yield Fault("duplicate-outcome", place, f"{outcome} has a transition already; remove one")
        elif fixed and way.outcome not in fixed:
            yield Fault(
                "unknown-outcome", place, f"a {phase.output} never ends as {outcome}{suggest(way.outcome, fixed)}"
            )
        elif not way.target and way.outcome not in terminal:
            yield Fault(
                "undeclared-end", place, f"{outcome} ends the run; add it to terminal_outcomes, or add a target"
            )
    if lacking := [quoted(outcome) for outcome in fixed if outcome not in given]:
        yield Fault(
            "missing-outcome", key, f"a {phase.output} may end as {' or '.join(lacking)}; add a transition for it"
        )
