"""Reads a YAML file that a person wrote, and says on which line each fault is."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from touchstone.core.sanitize import shorten
from touchstone.evaluation.problems import MOST_FAULTS, Diagnostic, Refused

MAX_BYTES = 1 << 20
# Aliases let a small file stand for a huge one.
MAX_VALUES = 200_000
Key = str | int
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    path: str
    data: Any
    root: yaml.Node | None

    @classmethod
    def read(cls, path: Path, code: str) -> Self:
        """`code` is that of a file which cannot be read or parsed."""
        try:
            with path.open("rb") as file:
                return cls.of(file.read(MAX_BYTES + 1), str(path), code)
        except OSError as error:
            raise Refused(Diagnostic(code, f"cannot be read: {error.strerror}", path=str(path))) from error

    @classmethod
    def of(cls, content: bytes, path: str, code: str) -> Self:
        if len(content) > MAX_BYTES:
            raise Refused(Diagnostic(code, f"is over the limit of {MAX_BYTES >> 20} MiB", path=path))
        try:
            loader = yaml.SafeLoader(content)
            root = loader.get_single_node()
            if root is None:
                raise Refused(Diagnostic(code, "is empty", path=path))
            _check_nodes(root)
            return cls(path, loader.construct_document(root), root)
        except yaml.MarkedYAMLError as error:
            line, column = _position(error.problem_mark)
            raise Refused(
                Diagnostic(code, f"is not valid YAML: {error.problem}", "error", path, line, column)
            ) from error
        except yaml.YAMLError as error:
            raise Refused(Diagnostic(code, "is not plain text; save it as UTF-8", path=path)) from error
        except (RecursionError, ValueError) as error:
            raise Refused(Diagnostic(code, f"is not valid YAML: {error}", path=path)) from error

    def parse(self, model: type[Model], code: str) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            faults = error.errors()[:MOST_FAULTS]
            raise Refused(*(self.problem(code, describe(fault, model), *fault["loc"]) for fault in faults)) from error

    def problem(
        self,
        code: str,
        message: str,
        *keys: Key,
        subject: str | None = None,
        severity: Literal["error", "warning"] = "error",
    ) -> Diagnostic:
        """A problem at the entry that `keys` lead to, or at the nearest one above it that the file has."""
        node, mark = self.root, self.root.start_mark if self.root else None
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                # pydantic also puts the names of a union's members among the keys.
                if entry := next((entry for entry in node.value if entry[0].value == str(key)), None):
                    mark, node = entry[0].start_mark, entry[1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                mark = node.start_mark
        return Diagnostic(code, message, severity, self.path, *_position(mark), subject)


def describe(fault: ErrorDetails, model: type[BaseModel]) -> str:
    """One of pydantic's errors, as a sentence that starts with the key."""
    keys = [str(key) for key in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        nearest = get_close_matches(keys[-1], list(_field_names(model)), n=1)
        advice = f' (did you mean "{nearest[0]}"?)' if nearest and nearest[0] != keys[-1] else "; remove it"
        keys, text = keys[:-1], f'unknown key "{keys[-1]}"{advice}'
    elif fault["type"] == "missing":
        keys, text = keys[:-1], f'the key "{keys[-1]}" is missing'
    elif fault["type"] in ("model_type", "dict_type"):
        text = "should be keys with values"
    else:
        text = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return shorten(f"{'.'.join(keys)}: {text}" if keys else text, 500)


def _field_names(model: type[BaseModel]) -> Iterator[str]:
    schema = model.model_json_schema()
    for definition in (schema, *schema.get("$defs", {}).values()):
        yield from definition.get("properties", ())


def _check_nodes(root: yaml.Node) -> None:
    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node)
            waiting += [part for entry in node.value for part in entry]
        count += 1
        if count + len(waiting) > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"it has over {MAX_VALUES:,} values", problem_mark=root.start_mark)


def _check_keys(mapping: yaml.MappingNode) -> None:
    """YAML's readers keep the last of two equal keys, which would drop a setting without a word."""
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f'the key "{key.value}" is there twice', problem_mark=key.start_mark)
            seen.add(key.value)


def _position(mark: Any) -> tuple[int | None, int | None]:
    return (mark.line + 1, mark.column + 1) if mark else (None, None)
