"""Generates the reference page and the JSON Schema of touchstone.toml from its models."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from touchstone.config.checks.typecheck import meanings
from touchstone.config.layers import VARIABLES
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, table
from touchstone.core.tables import Table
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


def sections(model: type[Table] = Settings) -> list[Section]:
    schema = merged_schema(model)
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


class _ForToml(GenerateJsonSchema):
    """A JSON Schema generator for TOML: there is no null, and keys keep the order in which they are declared."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for key, meaning in meanings(schema["cls"]).items():
            described["properties"][key]["description"] = meaning
        return described

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        if described.get("default") is None or "$ref" in described:
            described.pop("default", None)
        return described

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        described = super().dict_schema(schema)
        # A pattern on names would leave a table whose name does not fit it unchecked.
        if by_pattern := described.pop("patternProperties", None):
            (described["additionalProperties"],) = by_pattern.values()
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def merged_schema(model: type[Table] = Settings) -> Data:
    return model.model_json_schema(schema_generator=_ForToml)


def layer_schema() -> Data:
    """The schema for an editor, which sees one layer. Only the entries of arrays have required keys in it."""
    schema = merged_schema()
    models = [schema, *schema["$defs"].values()]
    entries = {key.get("items", {}).get("$ref") for model in models for key in model["properties"].values()}
    for name, model in schema["$defs"].items():
        if f"#/$defs/{name}" not in entries:
            model.pop("required", None)
    del schema["required"], schema["properties"]["version"]["const"]
    schema["properties"]["version"]["enum"] = [1, 2]
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "title": "Touchstone configuration"}
