"""How a stronger layer changes a weaker one. Neither is modified."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from typing import Any

from touchstone.config.toml.document import Data
from touchstone.core.catalog import ARGV_ENGINES

ENGINE_COMMANDS = ("argv", "review_argv")
_COMMAND_LINES = (*ENGINE_COMMANDS, "command")


def merge(weak: Data, strong: Data) -> Data:
    merged = dict(weak)
    if weak.get("name") in ARGV_ENGINES and strong.get("name", weak["name"]) not in ARGV_ENGINES:
        # No layer can remove a key, so an engine that stops being a command sheds its programs.
        merged = {name: value for name, value in weak.items() if name not in ENGINE_COMMANDS}
    for name, value in strong.items():
        merged[name] = _merge_values(name, merged[name], value) if name in merged else value
    return merged


def same_entry(one: object, other: object) -> bool:
    """Whether two array items are one entry. A gate is known by its `argv`."""
    if isinstance(one, dict) and isinstance(other, dict) and "argv" in one:
        return bool(one["argv"] == other.get("argv"))
    return one == other


def _merge_values(name: str, weak: object, strong: object) -> object:
    if isinstance(weak, dict) and isinstance(strong, dict):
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
