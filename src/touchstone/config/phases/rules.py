"""Checks a pipeline file: rules between its keys, and the routes through its phases."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain

from touchstone.config.checks.faults import Fault, conflict, first_faults, incomplete, quoted, suggest
from touchstone.config.toml.lines import Key
from touchstone.core.phase_graph import FIXED_OUTCOMES, REPAIR, Phase, PipelineFile, Transition

_OUTPUTS_TAKING = {
    "required_headings": ("markdown",),
    "json_schema": ("json",),
    "repair": ("finding",),
    "approval_conditions": ("markdown", "json"),
    "stop_conditions": ("markdown", "json"),
}
Graph = Mapping[str, list[str]]


def broken_pipeline_rules(file: PipelineFile) -> Iterator[Fault]:
    for index, phase in enumerate(file.phases):
        key = ("phases", index)
        if phase.name == REPAIR:
            yield Fault("reserved-name", (*key, "name"), "this is the name of a finding's own repair; choose another")
        yield from _misplaced_keys(key, phase)
        yield from _outcomes((*key, "transitions"), phase, file.terminal_outcomes)
    yield from _route_faults(file)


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
        yield incomplete((*key, "mutation"), 'this needs its paths; add allowlist = ["docs/"]')
    elif phase.allowlist and phase.mutation != "allowlist":
        yield conflict((*key, "allowlist"), 'this needs mutation = "allowlist"; set that, or remove this')
    for number, transition in enumerate(phase.transitions):
        if transition.target and "publish" in transition.model_fields_set:
            yield conflict((*key, "transitions", number, "publish"), "only an end takes this; remove it or the target")
        if transition.max_traversals and not transition.target:
            message = "an end is taken only once; remove this, or add a target"
            yield conflict((*key, "transitions", number, "max_traversals"), message)


def _outcomes(key: Key, phase: Phase, terminal: list[str]) -> Iterator[Fault]:
    fixed, given = FIXED_OUTCOMES.get(phase.output, ()), [transition.outcome for transition in phase.transitions]
    for number, transition in enumerate(phase.transitions):
        place, outcome = (*key, number, "outcome"), quoted(transition.outcome)
        if transition.outcome in given[:number]:
            yield Fault("duplicate-outcome", place, f"{outcome} has a transition already; remove one")
        elif fixed and transition.outcome not in fixed:
            yield Fault(
                "unknown-outcome",
                place,
                f"a {phase.output} never ends as {outcome}{suggest(transition.outcome, fixed)}",
            )
        elif not transition.target and transition.outcome not in terminal:
            yield Fault(
                "undeclared-end", place, f"{outcome} ends the run; add it to terminal_outcomes, or add a target"
            )
    if lacking := [quoted(outcome) for outcome in fixed if outcome not in given]:
        yield Fault(
            "missing-outcome", key, f"a {phase.output} may end as {' or '.join(lacking)}; add a transition for it"
        )


def _route_faults(file: PipelineFile) -> list[Fault]:
    """Faults in the routes. Wrong phase names are reported alone, as other faults would only follow from them."""
    routes = chain(_dead_ends(file), _cycles(file), _inputs(file), _without_a_change(file))
    return first_faults(_name_faults(file)) or first_faults(routes)


def may_publish(file: PipelineFile, phase: Phase, end: Transition) -> bool:
    """Whether a change can go on to verify from this end."""
    own = end.outcome == "proposed" if phase.output == "finding" else phase.mutation != "read-only"
    return end.publish and (own or _follows_a_writer(file, phase))


def _name_faults(file: PipelineFile) -> Iterator[Fault]:
    names = [phase.name for phase in file.phases]
    if file.start not in names:
        yield _unknown(("start",), file.start, names)
    for index, phase in enumerate(file.phases):
        if phase.name in names[:index]:
            yield Fault("duplicate-phase", ("phases", index, "name"), "an earlier phase has this name; rename one")
        for number, transition in enumerate(phase.transitions):
            if transition.target and transition.target not in names:
                yield _unknown(("phases", index, "transitions", number, "target"), transition.target, names)


def _unknown(key: Key, name: str, names: Iterable[str]) -> Fault:
    return Fault("unknown-phase", key, f"unknown phase {quoted(name)}{suggest(name, names, 'add it as [[phases]]')}")


def _dead_ends(file: PipelineFile) -> Iterator[Fault]:
    reached = _reach(_successors(file), [file.start])
    last = [phase.name for phase in file.phases if any(not transition.target for transition in phase.transitions)]
    can_end = _reach(_predecessors(file), last)
    for index, phase in enumerate(file.phases):
        if phase.name not in reached:
            message = f"no route from the start comes to {phase.name}; make it a transition's target, or remove it"
            yield Fault("unreachable-phase", ("phases", index, "name"), message)
        elif phase.name not in can_end:
            message = f"no route from {phase.name} ends; add a transition that has no target"
            yield Fault("endless-phase", ("phases", index, "name"), message)


def _cycles(file: PipelineFile) -> Iterator[Fault]:
    """Adds the unbounded transitions in order, and reports each that would close a cycle."""
    limited = {phase.name for phase in file.phases if phase.max_visits}
    free: dict[str, list[str]] = {phase.name: [] for phase in file.phases}
    for index, phase in enumerate(file.phases):
        for number, transition in enumerate(phase.transitions):
            if not transition.target or transition.max_traversals or transition.target in limited:
                continue
            if phase.name in _reach(free, [transition.target]):
                fix = f"add max_traversals here, or max_visits to {transition.target}"
                message = f"{phase.name} can go back to {transition.target} for ever; {fix}"
                yield Fault("unbounded-cycle", ("phases", index, "transitions", number), message)
            else:
                free[phase.name].append(transition.target)


def _inputs(file: PipelineFile) -> Iterator[Fault]:
    successors = _successors(file)
    reached_before = {name: _reach({**successors, name: []}, [file.start]) for name in successors}
    for index, phase in enumerate(file.phases):
        for number, name in enumerate(phase.inputs):
            key = ("phases", index, "inputs", number)
            if name not in successors:
                yield _unknown(key, name, successors)
            elif phase.name in reached_before[name]:
                fix = f"remove this input, or lead every route through {name}"
                yield Fault("missing-input", key, f"a run can come to {phase.name} before {name} has finished; {fix}")


def _without_a_change(file: PipelineFile) -> Iterator[Fault]:
    """Faults for settings that need a change, in phases where no change can have been made."""
    for index, phase in enumerate(file.phases):
        if phase.output == "finding" and phase.mutation == "read-only" and not _follows_a_writer(file, phase):
            message = 'a finding is a change, so this phase must write; set mutation = "repository-write"'
            yield conflict(("phases", index, "mutation"), message)
        for number, transition in enumerate(phase.transitions):
            if transition.pause and not transition.target and not may_publish(file, phase, transition):
                message = "this end publishes nothing, so there is nothing to approve; remove this, or add a target"
                yield conflict(("phases", index, "transitions", number, "pause"), message)


def _follows_a_writer(file: PipelineFile, phase: Phase) -> bool:
    successors = _successors(file)
    written = [target for each in file.phases if each.mutation != "read-only" for target in successors[each.name]]
    return phase.name in _reach(successors, written)


def _successors(file: PipelineFile) -> Graph:
    return {
        phase.name: [transition.target for transition in phase.transitions if transition.target]
        for phase in file.phases
    }


def _predecessors(file: PipelineFile) -> Graph:
    successors = _successors(file)
    return {name: [source for source, targets in successors.items() if name in targets] for name in successors}


def _reach(graph: Graph, starts: Iterable[str]) -> set[str]:
    """The phases that can be reached from `starts`, with those included."""
    reached, pending = set(), list(starts)
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += graph[name]
    return reached
