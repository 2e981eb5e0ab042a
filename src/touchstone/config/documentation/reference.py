"""The reference page, written from the schema."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from touchstone.config.documentation.json_schema import merged_schema
from touchstone.config.environment import VARIABLES
from touchstone.config.toml.document import Data, table
from touchstone.system import templates

_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "boolean"}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to"}


@dataclass(frozen=True)
class Row:
    key: str
    kind: str
    default: str
    meaning: str


@dataclass(frozen=True)
class Section:
    heading: str
    meaning: str
    rows: list[Row]


def reference_page() -> str:
    return templates.render("configuration.md.j2", sections=sections())


def sections() -> list[Section]:
    schema = merged_schema()
    return list(_sections(schema, schema["$defs"], "", "Top level", "These keys go above the file's first table."))


def _sections(model: Data, models: Data, path: str, heading: str, meaning: str) -> Iterator[Section]:
    rows, subtables = [], []
    for name, key in model["properties"].items():
        inner = key.get("items") or table(key.get("additionalProperties")) or key
        subtable = models[inner["$ref"].rpartition("/")[2]] if "$ref" in inner else {}
        if subtable.get("properties"):
            dotted = f"{path}{name}.<name>" if "additionalProperties" in key else path + name
            header = f"`[[{dotted}]]`" if "items" in key else f"`[{dotted}]`"
            subtables += [*_sections(subtable, models, f"{dotted}.", header, _meaning(key, dotted))]
        else:
            default = "required" if name in model.get("required", ()) else _code(key.get("default", ""))
            rows.append(Row(name, _kind(key), default, _meaning(key, path + name).replace("|", "\\|")))
    yield Section(heading, meaning, rows)
    yield from subtables


def _meaning(key: Data, dotted: str) -> str:
    variables = (f" `${variable}` replaces it." for variable, replaced in VARIABLES.items() if replaced == dotted)
    return " ".join(key.get("description", "").split()) + "".join(variables)


def _kind(key: Data) -> str:
    if "const" in key or "enum" in key:
        return ", ".join(map(_code, key.get("enum") or [key["const"]]))
    if "anyOf" in key:
        return " or ".join(map(_kind, key["anyOf"]))
    if "items" in key:
        return f"array of {_kind(key['items'])}"
    if values := table(key.get("additionalProperties")):
        return f"table of {_kind(values)}"
    bounds = (f" {word} {key[name]}" for name, word in _BOUNDS.items() if name in key)
    return _TYPES.get(key.get("type", ""), "tables") + "".join(bounds)


def _code(value: object) -> str:
    return "" if value in ("", [], {}) else f"`{json.dumps(value)}`"
