"""How a stronger layer changes a weaker one. Neither is modified."""

from typing import Any

from touchstone.config.document import Data

ENGINE_COMMANDS = ("argv", "review_argv")
_COMMAND_LINES = (*ENGINE_COMMANDS, "command")


def merge(weak: Data, strong: Data) -> Data:
    merged = dict(weak)
    if weak.get("name") == "command" and strong.get("name", "command") != "command":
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
    unmatched = list(range(len(weak)))
    for item in strong:
        index = next((index for index in unmatched if same_entry(item, weak[index])), None)
        if index is not None and isinstance(item, dict) and "argv" in item:
            merged[index] = merge(weak[index], item)
            unmatched.remove(index)
        elif item not in merged:
            merged.append(item)
    return merged
