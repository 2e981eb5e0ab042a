"""Which keys each layer may set. Only the repository's own file decides on gates, the sandbox and logins."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace

from touchstone.config.checks.faults import Fault
from touchstone.config.layers import Layer
from touchstone.config.toml.document import Data, array, table
from touchstone.config.toml.lines import Key

_OWN = "only the repository's own touchstone.toml may set this; move it there"
NOT_GENERATED = dict.fromkeys(("generated", "extends", "sandbox"), _OWN)
NOT_IN_FRAGMENT = {
    **NOT_GENERATED,
    "target": _OWN,
    "version": "each file has its own version; remove this one",
    "metadata": "only the generated layer holds this; remove it",
}
NOT_IN_PROJECT = {**NOT_IN_FRAGMENT, "project": _OWN, "state_dir": _OWN}

_GATE_PERMISSIONS = ("network", "allow_scripts", "allow_build_hooks")


def restrict(layer: Layer, forbidden: Mapping[str, str]) -> tuple[Layer, list[Fault]]:
    """The layer without the tables that it may not hold, and a fault for each key that it may not set."""
    faults = [Fault("forbidden-key", (name,), forbidden[name]) for name in layer.data if name in forbidden]
    allowed = {name: value for name, value in layer.data.items() if name not in forbidden}
    # Members that shared a namespace would block each other.
    if "namespace" in table(allowed.get("locks")):
        faults.append(Fault("forbidden-key", ("locks", "namespace"), _OWN))
    if "engine" in allowed:
        pool = table(allowed["engine"])
        engines: dict[Key, Data] = {("engine", name): table(engine) for name, engine in pool.items()}
        faults += [
            Fault("forbidden-key", (*key, "auth"), _OWN)
            for key, engine in {("engine",): pool, **engines}.items()
            if engine.get("auth") == "subscription"
        ]
    return replace(layer, data=allowed), [layer.place(fault) for fault in faults]


def disarm_gates(generated: Layer, own: Layer) -> tuple[Layer, list[Fault]]:
    """Removes gate permissions from the generated layer, and warns of each that the own file does not set."""
    if not any(_permissions(gate) or "enabled" in gate for _, gate in gates(generated.data)):
        return generated, []
    data = copy.deepcopy(generated.data)
    decided = {
        (at[1], repr(gate.get("argv")), name)
        for at, gate in gates(own.data)
        for name in _GATE_PERMISSIONS
        if name in gate
    }
    warnings = []
    for key, gate in gates(data):
        # Earlier releases wrote `enabled = false` on every detected gate, so it does not show the owner's choice.
        gate.pop("enabled", None)
        for name in _permissions(gate):
            del gate[name]
            if (key[1], repr(gate.get("argv")), name) not in decided:
                message = f"ignored in the generated layer; to allow it, set it on this gate in {own.name}"
                warnings.append(generated.place(Fault("gate-not-allowed", (*key, name), message, "warning")))
    return replace(generated, data=data), warnings


def gates(data: Data) -> Iterator[tuple[Key, Data]]:
    for name, target in table(data.get("target")).items():
        for index, gate in enumerate(array(table(target).get("validation"))):
            yield ("target", name, "validation", index), table(gate)


def _permissions(gate: Data) -> list[str]:
    return [name for name in _GATE_PERMISSIONS if gate.get(name) is True]
