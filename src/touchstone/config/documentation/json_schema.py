"""The configuration's JSON Schema: whole for the reference, and loosened for an editor, which sees one layer."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from touchstone.config.documentation.meanings import meanings
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and keys keep the order in which they are declared."""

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


def merged_schema() -> Data:
    return Settings.model_json_schema(schema_generator=_ForToml)


def layer_schema() -> Data:
    """Any layer may leave a key to another, except in an entry of an array, which has to say what it is."""
    schema = merged_schema()
    tables = [schema, *schema["$defs"].values()]
    entries = {key.get("items", {}).get("$ref") for table in tables for key in table["properties"].values()}
    for name, table in schema["$defs"].items():
        if f"#/$defs/{name}" not in entries:
            table.pop("required", None)
    del schema["required"], schema["properties"]["version"]["const"]
    schema["properties"]["version"]["enum"] = [1, 2]
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "title": "Touchstone configuration"}
