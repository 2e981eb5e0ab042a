"""The layers of a configuration, how they merge, and which one each merged value came from."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple

from touchstone.config.checks.faults import Fault
from touchstone.config.files import expand_home
from touchstone.config.toml.document import Data, Document, array, table
from touchstone.config.toml.lines import Key
from touchstone.core.catalog import ARGV_ENGINES

LayerKind = Literal["generated", "fragment", "repository", "environment"]
VARIABLES = {
    "TOUCHSTONE_REPO": "project.path",
    "TOUCHSTONE_STATE": "state_dir",
    "TOUCHSTONE_TARGET": "execution.target",
    "TOUCHSTONE_ENGINE": "engine.name",
    "TOUCHSTONE_MODEL": "engine.model",
    "TOUCHSTONE_SANDBOX": "engine.sandbox",
    "TOUCHSTONE_EFFORT": "engine.audit_effort",
    "TOUCHSTONE_REVIEW_EFFORT": "engine.review_effort",
    "TOUCHSTONE_TIMEOUT": "engine.timeout_seconds",
}
ENGINE_COMMANDS = ("argv", "review_argv")
_COMMAND_LINES = (*ENGINE_COMMANDS, "command", "setup", "args")


@dataclass(frozen=True)
class Layer:
    """One source of settings. `name` is a file, relative to the configuration's folder, or `environment:VARIABLE`."""

    kind: LayerKind
    name: str
    data: Data = field(repr=False)
    document: Document = field(repr=False)
    prefix: Key = ()
    """Where `data` is in the document."""

    def place(self, fault: Fault) -> Fault:
        return fault.within(self.document, self.prefix)


class _Holder(NamedTuple):
    layer: Layer
    key: Key
    value: Any


class Stack:
    """Layers, weakest first, and their merged data."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = tuple(layers)
        self.data: Data = reduce(merge, (layer.data for layer in layers if layer.data), {})

    def layers_setting(self, key: Key) -> list[Layer]:
        holders, rest = self._trace(key)
        return [] if rest else [holder.layer for holder in holders]

    def lines_setting(self, key: Key) -> list[tuple[Layer, int | None]]:
        holders, rest = self._trace(key)
        found = [] if rest else holders
        return [(each.layer, each.layer.document.line_of((*each.layer.prefix, *each.key))) for each in found]

    def place(self, fault: Fault) -> Fault:
        """Points a fault in the merged data at the layer where a person would correct it."""
        if fault.document:
            return fault
        holders, rest = self._trace(fault.key)
        holder = holders[-1]
        if rest:
            # A missing key belongs where a person first declared its table.
            written = [each for each in holders if each.layer.kind in ("fragment", "repository")] or holders
            holder = written[-1 if rest == fault.key else 0]
        return holder.layer.place(replace(fault, key=(*holder.key, *rest)))

    def _trace(self, key: Key) -> tuple[list[_Holder], Key]:
        """The layers that have the longest prefix of `key`, and the rest of the key, which none has."""
        holders = [_Holder(layer, (), layer.data) for layer in self.layers]
        merged: Any = self.data
        for depth, part in enumerate(key):
            if part not in (table(merged) if isinstance(part, str) else range(len(array(merged)))):
                return holders, key[depth:]
            merged = merged[part]
            deeper = [found for holder in holders if (found := _descend(holder, part, merged))]
            if not deeper:
                return holders, key[depth:]
            holders = deeper
        return holders, ()


def _descend(holder: _Holder, part: str | int, merged: object) -> _Holder | None:
    steps: list[str] | list[int]
    if isinstance(part, str):
        steps = [part] if part in table(holder.value) else []
    else:
        # Merging moves an array's items, so they are found by their content.
        items = array(holder.value)
        in_place = part < len(items) and same_entry(merged, items[part])
        steps = [part] if in_place else [index for index, item in enumerate(items) if same_entry(merged, item)]
    return _Holder(holder.layer, (*holder.key, steps[0]), holder.value[steps[0]]) if steps else None


def environment_layers(environment: Mapping[str, str]) -> list[Layer]:
    """A layer for each of `VARIABLES` that is set and not blank. These are the strongest layers."""
    layers = []
    for variable, key in VARIABLES.items():
        if text := environment.get(variable, "").strip():
            data: Any = _environment_value(key, text)
            for part in reversed(key.split(".")):
                data = {part: data}
            name = f"environment:{variable}"
            layers.append(Layer("environment", name, data, Document(name, "", data)))
    return layers


def _environment_value(key: str, text: str) -> str | int:
    if key in ("project.path", "state_dir"):
        return str(Path(expand_home(text)).resolve())
    return int(text) if key == "engine.timeout_seconds" and text.isdecimal() else text


def merge(weak: Data, strong: Data) -> Data:
    """The weaker layer's data with the stronger one's laid over it. Neither is modified."""
    merged = dict(weak)
    if weak.get("name") in ARGV_ENGINES and strong.get("name", weak["name"]) not in ARGV_ENGINES:
        # No layer can remove a key, so an engine that stops being a command loses its programs here.
        merged = {name: value for name, value in weak.items() if name not in ENGINE_COMMANDS}
    for name, value in strong.items():
        merged[name] = _merge_values(name, merged[name], value) if name in merged else value
    return merged


def same_entry(one: object, other: object) -> bool:
    """Whether two array items are the same entry. Gates are the same if their `argv` is."""
    if isinstance(one, dict) and isinstance(other, dict) and "argv" in one:
        return bool(one["argv"] == other.get("argv"))
    return one == other


def _merge_values(name: str, weak: object, strong: object) -> object:
    if isinstance(weak, dict) and isinstance(strong, dict):
        # The weaker source's command and arguments do not apply to a source of another kind.
        if name == "source" and "kind" in weak and strong.get("kind", weak["kind"]) != weak["kind"]:
            return strong
        return merge(weak, strong)
    if not (isinstance(weak, list) and isinstance(strong, list)) or name in _COMMAND_LINES:
        return strong
    if name == "extra_args":
        # A flag may rightly come twice, so only the whole list counts as a repeat.
        return strong if strong[: len(weak)] == weak else weak + strong
    return _merge_arrays(weak, strong)


def _merge_arrays(weak: list[Any], strong: list[Any]) -> list[Any]:
    merged = list(weak)
    unmatched: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(weak):
        if _is_gate(item):
            unmatched[_frozen(item["argv"])].append(index)
    present = Counter(map(_frozen, weak))
    for item in strong:
        if _is_gate(item) and (places := unmatched[_frozen(item["argv"])]):
            index = places.popleft()
            merged[index] = merge(weak[index], item)
            present[_frozen(weak[index])] -= 1
            present[_frozen(merged[index])] += 1
        elif not present[frozen := _frozen(item)]:
            merged.append(item)
            present[frozen] += 1
    return merged


def _is_gate(item: object) -> bool:
    return isinstance(item, dict) and "argv" in item


def _frozen(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
