"""What each key means: the docstring under it in its table's class."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel


def meanings(model: type[BaseModel]) -> dict[str, str]:
    """Read on demand. pydantic's `use_attribute_docstrings` would parse the source at every start."""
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
