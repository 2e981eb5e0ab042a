"""Rules between the keys of a pipeline file."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain

from touchstone.config.checks.faults import Fault, conflict, first_faults, quoted, suggest
from touchstone.config.toml.lines import Key
from touchstone.core.phase_graph import FIXED_OUTCOMES, REPAIR, Phase, PipelineFile, Transition

_OUTPUTS_TAKING = {
    "required_headings": ("markdown",),
    "json_schema": ("json",),
    "repair": ("finding",),
    "approval_conditions": ("markdown", "json"),
    "stop_conditions": ("markdown", "json"),
}
Ways = Mapping[str, list[str]]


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


def route_faults(file: PipelineFile) -> list[Fault]:
    """While a name is wrong the routes are unknown, and faults in them would only be its echoes."""
    routes = chain(_dead_ends(file), _cycles(file), _inputs(file), _without_a_change(file))
    return first_faults(_naming(file)) or first_faults(routes)


def may_publish(file: PipelineFile, phase: Phase, end: Transition) -> bool:
    """Whether a change can go on to verify from this end."""
    own = end.outcome == "proposed" if phase.output == "finding" else phase.mutation != "read-only"
    return end.publish and (own or _follows_a_writer(file, phase))


def _naming(file: PipelineFile) -> Iterator[Fault]:
    names = [phase.name for phase in file.phases]
    if file.start not in names:
        yield _unknown(("start",), file.start, names)
    for index, phase in enumerate(file.phases):
        if phase.name in names[:index]:
            yield Fault("duplicate-phase", ("phases", index, "name"), "an earlier phase has this name; rename one")
        for number, way in enumerate(phase.transitions):
            if way.target and way.target not in names:
                yield _unknown(("phases", index, "transitions", number, "target"), way.target, names)


def _unknown(key: Key, name: str, names: Iterable[str]) -> Fault:
    return Fault("unknown-phase", key, f"unknown phase {quoted(name)}{suggest(name, names, 'add it as [[phases]]')}")


def _dead_ends(file: PipelineFile) -> Iterator[Fault]:
    reached = _reach(_onward(file), [file.start])
    last = [phase.name for phase in file.phases if any(not way.target for way in phase.transitions)]
    can_end = _reach(_backward(file), last)
    for index, phase in enumerate(file.phases):
        if phase.name not in reached:
            message = f"no route from the start comes to {phase.name}; make it a transition's target, or remove it"
            yield Fault("unreachable-phase", ("phases", index, "name"), message)
        elif phase.name not in can_end:
            message = f"no route from {phase.name} ends; add a transition that has no target"
            yield Fault("endless-phase", ("phases", index, "name"), message)


def _cycles(file: PipelineFile) -> Iterator[Fault]:
    """Adds the unbounded transitions in order, and blames each that would close a cycle."""
    limited = {phase.name for phase in file.phases if phase.max_visits}
    free: dict[str, list[str]] = {phase.name: [] for phase in file.phases}
    for index, phase in enumerate(file.phases):
        for number, way in enumerate(phase.transitions):
            if not way.target or way.max_traversals or way.target in limited:
                continue
            if phase.name in _reach(free, [way.target]):
                fix = f"add max_traversals here, or max_visits to {way.target}"
                message = f"{phase.name} can go back to {way.target} for ever; {fix}"
                yield Fault("unbounded-cycle", ("phases", index, "transitions", number), message)
            else:
                free[phase.name].append(way.target)


def _inputs(file: PipelineFile) -> Iterator[Fault]:
    onward = _onward(file)
    reached_before = {name: _reach({**onward, name: []}, [file.start]) for name in onward}
    for index, phase in enumerate(file.phases):
        for number, name in enumerate(phase.inputs):
            key = ("phases", index, "inputs", number)
            if name not in onward:
                yield _unknown(key, name, onward)
            elif phase.name in reached_before[name]:
                fix = f"remove this input, or lead every route through {name}"
                yield Fault("missing-input", key, f"a run can come to {phase.name} before {name} has finished; {fix}")


def _without_a_change(file: PipelineFile) -> Iterator[Fault]:
    """What works only once there is a change, in a place where there cannot be one."""
    for index, phase in enumerate(file.phases):
        if phase.output == "finding" and phase.mutation == "read-only" and not _follows_a_writer(file, phase):
            message = 'a finding is a change, so this phase must write; set mutation = "repository-write"'
            yield conflict(("phases", index, "mutation"), message)
        for number, way in enumerate(phase.transitions):
            if way.pause and not way.target and not may_publish(file, phase, way):
                message = "this end publishes nothing, so there is nothing to approve; remove this, or add a target"
                yield conflict(("phases", index, "transitions", number, "pause"), message)


def _follows_a_writer(file: PipelineFile, phase: Phase) -> bool:
    onward = _onward(file)
    written = [target for each in file.phases if each.mutation != "read-only" for target in onward[each.name]]
    return phase.name in _reach(onward, written)


def _onward(file: PipelineFile) -> Ways:
    return {phase.name: [way.target for way in phase.transitions if way.target] for phase in file.phases}


def _backward(file: PipelineFile) -> Ways:
    onward = _onward(file)
    return {name: [source for source, targets in onward.items() if name in targets] for name in onward}


def _reach(ways: Ways, starts: Iterable[str]) -> set[str]:
    reached, pending = set(), list(starts)
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += ways[name]
    return reached
