"""Properties of merging, seen through the loader, for any contents of the layers."""

import copy

import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from touchstone.config.layers import merge
from touchstone.config.loader import load

NAMES = ("generated.toml", "fleet.toml", "touchstone.toml")
VARIABLES = {"model": "TOUCHSTONE_MODEL", "audit_effort": "TOUCHSTONE_EFFORT", "sandbox": "TOUCHSTONE_SANDBOX"}

words = st.sampled_from("abcde")
engines = st.dictionaries(st.sampled_from(list(VARIABLES)), words)
paths = st.lists(words, unique=True)
gates = st.lists(
    st.fixed_dictionaries(
        {"argv": st.lists(st.sampled_from("ab"), min_size=1, max_size=2)},
        optional={"timeout_seconds": st.integers(1, 9), "cwd": words, "enabled": st.booleans()},
    ),
    unique_by=lambda gate: tuple(gate["argv"]),
)
layers = st.fixed_dictionaries({}, optional={"engine": engines, "confine_to": paths, "validation": gates})


class Texts(dict):
    read, describe = dict.get, str


def loaded(generated, fleet, own, environment=()):
    links = {"version": 2, "generated": NAMES[0], "extends": NAMES[1], "forge": {"provider": "local"}}
    documents = zip(NAMES, (generated, fleet, links | own), strict=True)
    return load(Texts({name: tomlkit.dumps(data).encode() for name, data in documents}), NAMES[2], dict(environment))


@given(st.tuples(engines, engines, engines), engines)
def test_the_strongest_layer_that_sets_a_key_wins_and_is_its_source(files, variables):
    environment = {VARIABLES[key]: value for key, value in variables.items()}
    config = loaded(*({"engine": engine} for engine in files), environment)
    for key, variable in VARIABLES.items():
        stack = zip((*NAMES, f"environment:{variable}"), (*files, variables), strict=True)
        setters = [(name, engine[key]) for name, engine in stack if key in engine]
        layer = config.layer_of("engine", key)
        found = [(layer.name, getattr(config.settings.engine, key))] if layer else []
        assert found == setters[-1:]


@given(st.tuples(paths, paths, paths))
def test_an_array_keeps_every_layers_items_once_and_in_order(arrays):
    config = loaded(*({"loop": {"x": {"brief": "builtin:naming", "protected_paths": each}}} for each in arrays))
    in_order = [path for array in arrays for path in array]
    assert config.settings.loop["x"].protected_paths == list(dict.fromkeys(in_order))


@given(gates, gates)
def test_gates_merge_by_argv_and_only_the_repository_turns_one_off(generated, own):
    weak, strong = ({"target": {"x": {"path": ".", "validation": each}}} for each in (generated, own))
    expected = {tuple(gate["argv"]): gate | {"enabled": True} for gate in generated}
    for gate in own:
        expected.setdefault(tuple(gate["argv"]), {}).update(gate)
    found = loaded(weak, {}, strong).settings.target["x"].validation
    defaults = {"timeout_seconds": 300, "cwd": ".", "enabled": True}
    assert [gate.model_dump(include={"argv", *defaults}) for gate in found] == [
        defaults | gate for gate in expected.values()
    ]


@given(layers, layers, layers)
def test_layers_may_be_merged_ahead_of_time_or_twice_and_are_never_changed(weak, middle, strong):
    """A fragment is a project's defaults and overrides, merged before the repository's file is seen."""
    before = copy.deepcopy((weak, middle, strong))
    merged = merge(merge(weak, middle), strong)
    assert merged == merge(weak, merge(middle, strong)) == merge(merged, strong)
    assert (weak, middle, strong) == before
