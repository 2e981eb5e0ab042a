"""Checks JSON against a repository's own schema. Slow to import, so it is loaded only when there is one."""

import json

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable


def schema_fault(schema: str) -> str | None:
    try:
        document = json.loads(schema)
        validators.validator_for(document, Draft202012Validator).check_schema(document)
    except (ValueError, TypeError, SchemaError) as error:
        return str(getattr(error, "message", error))
    return None


def document_fault(text: str, schema: str) -> str | None:
    rules = json.loads(schema)
    # An empty registry, so that a reference is never fetched.
    validator = validators.validator_for(rules, Draft202012Validator)(rules, registry=Registry())
    try:
        worst = best_match(validator.iter_errors(json.loads(text)))
    except (ValueError, RecursionError, Unresolvable) as error:
        return f"it cannot be checked as JSON ({error})"
    return f"{worst.json_path}: {worst.message}" if worst else None
