"""Every value of a loaded configuration, with the layer that it came from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from touchstone.config.checks.faults import dotted, quoted, suggest
from touchstone.config.loader import Config
from touchstone.config.toml.document import Data
from touchstone.config.toml.lines import Key
from touchstone.core.errors import ConfigError, Problem

DEFAULT = "default"
# People put the key itself in `api_key_env`.
_SECRET_NAME = re.compile("token|secret|passw|passphrase|credential|api_key(?!_ref)|private_key", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One setting. `source` is the strongest layer that sets it, and `places` are all that do, strongest first."""

    key: Key
    value: Any
    source: str = DEFAULT
    places: tuple[str, ...] = ()

    @property
    def field(self) -> str:
        return dotted(self.key)


class Effective:
    def __init__(self, config: Config, known: Mapping[Key, tuple[object, str]]) -> None:
        """`known` holds values that are decided outside the layers, each with its source."""
        self._config, self._sources = config, {key: source for key, (_, source) in known.items()}
        data: Data = config.settings.model_dump(mode="json") | {"version": config.written_version}
        for name, loop in data["loop"].items():
            loop["label"] = config.settings.label_of(name)
        for (*parents, last), (value, _) in known.items():
            table: Any = data
            for part in parents:
                table = table[part]
            table[last] = value
        self._values = dict(_walk(_redacted(data), ()))

    def entries(self) -> Iterator[Entry]:
        """An entry for each single value. An array counts as one value."""
        for key, value in self._values.items():
            if not (isinstance(value, dict) and value) and not any(isinstance(part, int) for part in key):
                yield self._entry(key)

    def explain(self, field: str) -> Entry:
        """The entry for a dotted name, which may be a table or part of an array: `target.api.validation[0]`."""
        fields = {dotted(key): key for key in self._values}
        unquoted = {".".join(map(str, key)): key for key in self._values}
        if key := fields.get(field.strip()) or unquoted.get(field.strip()):
            return self._entry(key)
        hint = suggest(field, fields, "`touchstone config show --effective` lists them")
        raise ConfigError([Problem("unknown-field", f"unknown field {quoted(field)}{hint}")])

    def _entry(self, key: Key) -> Entry:
        entry = Entry(key, self._values[key])
        if key in self._sources:
            return replace(entry, source=self._sources[key])
        setters = self._config.stack.lines_setting(key)[::-1]
        places = tuple(f"{layer.name}:{line}" if line else layer.name for layer, line in setters)
        return replace(entry, source=setters[0][0].name, places=places) if setters else entry


def _walk(node: object, key: Key) -> Iterator[tuple[Key, Any]]:
    children = node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else ())
    for part, child in children:
        yield (*key, part), child
        yield from _walk(child, (*key, part))


def _redacted(value: object, name: str = "") -> object:
    if isinstance(value, dict):
        return {inner: _redacted(item, inner) for inner, item in value.items()}
    return "<redacted>" if isinstance(value, str) and _SECRET_NAME.search(name) else value
