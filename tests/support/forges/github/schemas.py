"""Checks requests and responses against GitHub's OpenAPI and GraphQL schemas."""

import json
import os
from functools import cache, cached_property
from pathlib import Path

import graphql
import pytest
from openapi_schema_validator import OAS30Validator

# Limits that GitHub enforces and its schema leaves out.
_LONGEST = {"body": 65_536, "title": 256}
_LONGEST_LABEL = 50
# Any route can answer these, though few list them.
_UNIVERSAL_STATUSES = {301, 307, 401, 403, 404, 429, 500, 502, 503}
_BLANKS = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}, "string": ""}
_BLANK_FORMATS = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://example.invalid/"}


class Violation(Exception):
    pass


@cache
def load():
    folder = Path(os.environ.get("TOUCHSTONE_TEST_GITHUB_SCHEMAS", os.devnull))
    if not all((folder / name).is_file() for name in ("api.github.com.json", "schema.graphql")):
        pytest.skip("set TOUCHSTONE_TEST_GITHUB_SCHEMAS to a folder with api.github.com.json and schema.graphql")
    return Schemas(folder)


class Schemas:
    def __init__(self, folder):
        self._folder = folder
        self._spec = json.loads((folder / "api.github.com.json").read_bytes(), object_hook=_honour_nullable)
        self._allow_deleted_forks()

    @cached_property
    def graphql(self):
        sdl = (self._folder / "schema.graphql").read_text()
        return graphql.build_schema(sdl, assume_valid=True, no_location=True)

    def check_request(self, method, template, query, body):
        operation = self._operation(method, template)
        parameters = map(self._resolve, operation.get("parameters", ()))
        declared = {item["name"]: self._resolve(item["schema"]) for item in parameters if item["in"] == "query"}
        for name, text in query.items():
            if name not in declared:
                raise Violation(f"unknown query parameter {name}")
            is_number = declared[name].get("type") == "integer" and text.isdecimal()
            self._validate(declared[name], int(text) if is_number else text)
        if body is not None or operation.get("requestBody", {}).get("required"):
            schema = self._json_schema(operation["requestBody"])
            self._validate(schema, body)
            self._complete(schema, body)
            _check_lengths(template, body)

    def checked_response(self, method, template, status, body):
        """`body` with every required field that it leaves out."""
        responses = self._operation(method, template)["responses"]
        if str(status) in responses:
            schema = self._json_schema(responses[str(status)])
        elif status in _UNIVERSAL_STATUSES:
            schema = {"$ref": "#/components/schemas/basic-error"}
        else:
            raise Violation(f"GitHub never answers {status} here")
        if schema is None:
            return body
        completed = self._complete(schema, body)
        self._validate(schema, completed)
        return completed

    def _operation(self, method, template):
        try:
            return self._spec["paths"][template][method.lower()]
        except KeyError:
            raise Violation("GitHub has no such route") from None

    def _resolve(self, node):
        while "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            node = self._spec["components"][section][name]
        return node

    def _json_schema(self, message):
        return self._resolve(message).get("content", {}).get("application/json", {}).get("schema")

    def _validate(self, schema, value):
        validator = OAS30Validator({**schema, "components": self._spec["components"]})
        for error in validator.iter_errors(value):
            raise Violation(f"{error.json_path}: {error.message[:300]}")

    def _complete(self, schema, value):
        """Also refuses a field that the schema does not name, which validation alone lets through."""
        schema = self._resolve(schema)
        if (by := schema.get("discriminator")) and (chosen := by.get("mapping", {}).get(value.get(by["propertyName"]))):
            return self._complete({"$ref": chosen}, value)
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return self._complete_as_one_of(choices, value)
        parts = [self._resolve(part) for part in schema.get("allOf", ())]
        if parts and not any(part.get("additionalProperties") for part in parts):
            properties = {name: field for part in parts for name, field in part.get("properties", {}).items()}
            schema = {"properties": properties, "required": [n for part in parts for n in part.get("required", ())]}
        if isinstance(value, list) and "items" in schema:
            return [self._complete(schema["items"], item) for item in value]
        if not isinstance(value, dict) or "properties" not in schema:
            return value
        # Some fields are required without being described.
        fields = {name: {} for name in schema.get("required", ())} | schema["properties"]
        if unknown := value.keys() - fields.keys():
            raise Violation(f"unknown fields {sorted(unknown)}")
        blanks = {name: self._blank(fields[name]) for name in schema.get("required", ()) if name not in value}
        return {name: self._complete(fields[name], item) for name, item in {**blanks, **value}.items()}

    def _complete_as_one_of(self, choices, value):
        faults = []
        for choice in choices:
            try:
                completed = self._complete(choice, value)
                self._validate(choice, completed)
                return completed
            except Violation as fault:
                faults.append(str(fault))
        raise Violation("; or ".join(faults))

    def _blank(self, schema):
        schema = self._resolve(schema)
        if schema.get("nullable") or not schema:
            return None
        if "enum" in schema:
            return schema["enum"][0]
        return _BLANK_FORMATS.get(schema.get("format"), _BLANKS[schema.get("type", "object")])

    def _allow_deleted_forks(self):
        """Our one departure: GitHub sends null for a deleted fork, which its schema does not admit."""
        known = self._spec["components"]["schemas"]
        for name in ("pull-request", "pull-request-simple"):
            head = known[name]["properties"]["head"]["properties"]
            head["repo"] = {**known["repository"], "nullable": True}


def _honour_nullable(node):
    """GitHub means `nullable` to admit null beside an `enum` or `allOf`; the validator reads it narrowly."""
    if node.get("nullable") is True and "enum" in node:
        node["enum"].append(None)
    if node.get("nullable") is True and "allOf" in node:
        node["anyOf"] = [{"nullable": True, "enum": [None]}, {"allOf": node.pop("allOf")}]
    return node


def _check_lengths(template, body):
    fields = body if isinstance(body, dict) else {}
    limits = {**_LONGEST, "name": _LONGEST_LABEL} if template.endswith("/labels") else _LONGEST
    for name, longest in limits.items():
        if len(fields.get(name) or "") > longest:
            raise Violation(f"{name} is longer than {longest} characters")
