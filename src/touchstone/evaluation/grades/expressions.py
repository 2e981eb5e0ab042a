"""A card's formulas. They are parsed as Python and evaluated here on floats, so a card can run no code."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from touchstone.core.sanitize import shorten

MAX_LENGTH = 2000
MAX_DEPTH = 100
_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: all,
    ast.Or: any,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# Each with the fewest and the most arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., float], int, float]] = {
    "abs": (abs, 1, 1),
    "avg": (lambda *numbers: sum(numbers) / len(numbers), 1, math.inf),
    "max": (max, 2, math.inf),
    "min": (min, 2, math.inf),
    "round": (lambda number, digits=0: round(number, int(digits)), 1, 2),
}


class BadFormula(ValueError):
    pass


@dataclass(frozen=True)
class Formula:
    tree: ast.expr
    names: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_LENGTH:
            raise BadFormula(f"it is over the limit of {MAX_LENGTH:,} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text.strip(), mode="eval").body
        except SyntaxError as error:
            raise BadFormula(f"it is not a formula ({error.msg})") from error
        except (ValueError, RecursionError, MemoryError) as error:
            raise BadFormula("it is not a formula that can be read") from error
        return cls(tree, tuple(dict.fromkeys(_checked_names(tree, text.strip(), 0))))

    def evaluate(self, values: Mapping[str, float]) -> float:
        try:
            result = _value(self.tree, values)
        except ZeroDivisionError as error:
            raise BadFormula("with these figures it divides by zero") from error
        except (OverflowError, ValueError):
            result = math.inf
        if not math.isfinite(result):
            raise BadFormula("with these figures it has no finite result")
        return result


def _checked_names(node: ast.expr, text: str, depth: int) -> Iterator[str]:
    """The variables that it uses. Raises on anything that `_value` cannot evaluate."""
    if depth > MAX_DEPTH:
        raise BadFormula(f"it is over the limit of {MAX_DEPTH} operations deep")
    parts: list[ast.expr] = []
    match node:
        case ast.Name():
            yield node.id
        case ast.Constant() if type(node.value) in (int, float):
            pass
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() if type(node.op) in _OPERATORS:
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        case ast.Compare() if all(type(sign) in _OPERATORS for sign in node.ops):
            parts = [node.left, *node.comparators]
        case ast.IfExp():
            parts = [node.test, node.body, node.orelse]
        case ast.Call(func=ast.Name(id=name), args=parts, keywords=[]) if name in _FUNCTIONS:
            _, least, most = _FUNCTIONS[name]
            if not least <= len(parts) <= most:
                raise BadFormula(f"{name}() has too {'few' if len(parts) < least else 'many'} arguments")
        case _:
            allowed = f"numbers, names, + - * /, comparisons, and, or, not, if-else and {', '.join(_FUNCTIONS)}"
            raise BadFormula(f"{shorten(ast.get_source_segment(text, node) or '', 60)!r} is not allowed; use {allowed}")
    for part in parts:
        yield from _checked_names(part, text, depth + 1)


def _value(node: ast.expr, values: Mapping[str, float]) -> float:
    def of(part: ast.expr) -> float:
        return _value(part, values)

    match node:
        case ast.Name():
            result = values[node.id]
        case ast.Constant(value=int(number) | float(number)):
            result = number
        case ast.BinOp():
            result = _OPERATORS[type(node.op)](of(node.left), of(node.right))
        case ast.UnaryOp():
            result = _OPERATORS[type(node.op)](of(node.operand))
        case ast.BoolOp():
            result = _OPERATORS[type(node.op)](map(of, node.values))
        case ast.Compare():
            result = _chain_holds(node, of)
        case ast.IfExp():
            result = of(node.body if of(node.test) else node.orelse)
        case ast.Call(func=ast.Name(id=name)):
            result = _FUNCTIONS[name][0](*map(of, node.args))
        case _:
            raise AssertionError(node)
    return float(result)


def _chain_holds(node: ast.Compare, of: Callable[[ast.expr], float]) -> bool:
    left = of(node.left)
    for sign, part in zip(node.ops, node.comparators, strict=True):
        right = of(part)
        if not _OPERATORS[type(sign)](left, right):
            return False
        left = right
    return True
