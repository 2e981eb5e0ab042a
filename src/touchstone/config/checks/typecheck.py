"""Checks data against a model, and rewrites pydantic's errors for someone who is editing TOML."""

import ast
import inspect
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from touchstone.config.checks.faults import Fault, first_faults, missing, quoted, suggest
from touchstone.config.schema import EnginePool, EngineSettings
from touchstone.config.toml.document import Data
from touchstone.config.toml.lines import Key

Model = TypeVar("Model", bound=BaseModel)

_RETIRED = {("actions", "codex_cli_version"), ("actions", "claude_code_version")}
_EXPECTED = {
    "string_type": ("text", "put it in double quotes"),
    "int_type": ("a whole number", "write digits alone, without quotes"),
    "float_type": ("a number", "write it without quotes or a unit"),
    "bool_type": ("true or false", "write one of them, without quotes"),
    "list_type": ("an array", 'write it like ["one", "two"], or with [[double brackets]] for tables'),
    "dict_type": ("a table", "write it under a [header] in single brackets"),
    "model_type": ("a table", "write it under a [header] in single brackets"),
}
_FOUND = {
    str: "text",
    int: "a number",
    float: "a decimal",
    bool: "true or false",
    list: "an array",
    dict: "a table",
}
_COMPLAINTS = {
    "string_pattern_mismatch": "this is blank or has a NUL character; fill it in, or remove it",
    "too_short": "this is empty; add at least one entry",
}


def typecheck(model: type[Model], data: Data, *, partial: bool = False) -> tuple[Model | None, list[Fault]]:
    """The model, or else its faults. With `partial`, a missing key is no fault, as another layer may have it."""
    try:
        return model.model_validate(data), []
    except ValidationError as failure:
        errors = (error for error in failure.errors(include_url=False) if not (partial and error["type"] == "missing"))
        return None, first_faults(_fault(model, data, error) for error in errors)


def _fault(model: type[BaseModel], data: Data, error: ErrorDetails) -> Fault:
    kind, value = error["type"], error["input"]
    key, owner = _follow(model, error["loc"])
    if key in _RETIRED:
        return Fault("retired-key", key, "this key is retired; remove it")
    if kind == "extra_forbidden" or (owner is EnginePool and _is_stray(key, data)):
        hint = suggest(str(key[-1]), owner.model_fields)
        return Fault("unknown-key", key, f"unknown key {quoted(key[-1])}{hint}")
    if kind == "missing":
        meaning = meanings(owner).get(str(key[-1]))
        return missing(key, f"add it. {meaning}" if meaning else "add it")
    if kind in _EXPECTED:
        return Fault("wrong-type", key, _wrong_type(key, kind, value))
    return Fault("invalid-value", key, _invalid_value(error))


def _is_stray(key: Key, data: Data) -> bool:
    """Whether a key under [engine] is unknown. Any table there is a named engine, so only other values can be."""
    name = str(key[1])
    return name not in EnginePool.model_fields and not isinstance(data["engine"][name], dict)


def _wrong_type(key: Key, kind: str, value: object) -> str:
    expected, fix = _EXPECTED[kind]
    if key in (("loop",), ("member",)):
        fix = "give each its own header, in single brackets and ending in its name"
    return f"expected {expected}, found {_FOUND.get(type(value), 'a date or time')}; {fix}"


def _invalid_value(error: ErrorDetails) -> str:
    if error["type"] == "literal_error":
        choices = re.findall(r"[\w-]+", error["ctx"]["expected"].replace(" or ", " "))
        if not isinstance(error["input"], str):
            return f"expected {error['ctx']['expected']}"
        if error["input"] in choices:
            return "this must be a number; write it without quotes"
        return f"unknown value {quoted(error['input'])}{suggest(error['input'], choices)}"
    if error["type"] == "too_long":
        return f"this is over the limit of {error['ctx']['max_length']} entries; shorten it"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "this must")
    return _COMPLAINTS.get(error["type"], message)


def _follow(model: type[BaseModel], location: Key) -> tuple[Key, type[BaseModel]]:
    """The location without pydantic's own markers, and the innermost model that it reaches into."""
    key: Key = ()
    owner = model
    shapes: list[Any] = [model]
    for part in location:
        if part == "[key]" or not shapes:
            break
        if isinstance(shapes[0], type) and issubclass(shapes[0], BaseModel):
            owner = shapes[0]
            known = owner.model_fields.get(str(part))
            shapes = list(_containers(known.annotation if known else EngineSettings))
        elif shapes[0] is list and not isinstance(part, int):
            break
        else:
            shapes = shapes[1:]
        key += (part,)
    return key, owner


def _containers(annotation: object) -> Iterator[Any]:
    """The tables, arrays and models in a type, outermost first."""
    if get_origin(annotation) in (dict, list):
        yield get_origin(annotation)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _containers(argument)


def meanings(model: type[BaseModel]) -> dict[str, str]:
    """The docstring under each of the model's keys.

    They are read on demand, as pydantic's `use_attribute_docstrings` would parse the source at every start.
    """
    found = {}
    for table in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        for statements in pairwise(_classes(inspect.getfile(table))[table.__name__].body):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(meaning))):
                    found[key] = inspect.cleandoc(meaning)
    return found


@cache
def _classes(file: str) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.ClassDef)}
