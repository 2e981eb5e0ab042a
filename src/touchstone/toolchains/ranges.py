"""Sets of versions. A declaration is reduced to these numbers, so none of its text reaches a command."""

import re
from collections.abc import Iterable
from typing import NamedTuple

Release = tuple[int, int, int]
Span = tuple[Release, Release]
"""From the first release up to, but without, the second."""

FIRST: Release = (0, 0, 0)
BEYOND: Release = (10**9, 0, 0)
_NUMBER = r"\d{1,6}(?:\.\d{1,6}){0,2}"
_CLAUSE = re.compile(rf"(\^|~=|~>?|[<>]=?|!=|={{0,3}})\s*v?({_NUMBER})((?:\.[xX*])*)(?:[-+.a-z][\w.+-]*)?(?:[\s,]+|$)")
_LONGEST = 300


def release(version: str) -> Release:
    """The first three numbers of a version such as `v20.1` or `1.8.0_472`."""
    found = re.search(_NUMBER, version, re.ASCII)
    return _padded(map(int, found[0].split("."))) if found else FIRST


def line_of(version: Release, length: int) -> Span:
    """The releases that share the first `length` numbers."""
    return _padded(version[:length]), _after(version[:length])


class Range(NamedTuple):
    """Spans that do not touch, oldest first."""

    spans: tuple[Span, ...]

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __and__(self, other: "Range") -> "Range":
        return _of((max(a[0], b[0]), min(a[1], b[1])) for a in self.spans for b in other.spans)

    def __or__(self, other: "Range") -> "Range":
        return _of((*self.spans, *other.spans))

    def __str__(self) -> str:
        return " || ".join(map(_describe, self.spans))

    def holds(self, version: str) -> bool:
        return any(low <= release(version) < high for low, high in self.spans)

    def narrowed(self, *others: "Range") -> "Range":
        """Narrowed by each of `others` in turn, but for those that would leave nothing."""
        left = self
        for other in others:
            left = (left & other) or left
        return left

    @property
    def is_open(self) -> bool:
        return bool(self) and self.spans[-1][1] == BEYOND


ANY = Range(((FIRST, BEYOND),))
NOTHING = Range(())


def parse(text: str, *, pep440: bool = False) -> Range:
    """A range as npm, Cargo and Poetry write it, or as PEP 440 does. Anything else, such as a URL, allows any."""
    if len(text) > _LONGEST or not text.isascii():
        return ANY
    return _of(span for part in re.split(r"\|\|?", text) for span in _all_of(part, pep440).spans) or ANY


def _all_of(text: str, pep440: bool) -> Range:
    text = re.sub(r"^(\S+)\s+-\s+", r">=\1 <=", text.strip(" \t\r\n()"))
    allowed, position = ANY, 0
    while position < len(text):
        if not (clause := _CLAUSE.match(text, position)):
            return ANY
        numbers = tuple(map(int, clause[2].split(".")))
        exact = pep440 and clause[1] in (">", "!=") and not clause[3]
        allowed &= _clause(clause[1], _padded(numbers) if exact else numbers)
        position = clause.end()
    return allowed


def _clause(operator: str, numbers: tuple[int, ...]) -> Range:
    low, after = _padded(numbers), _after(numbers)
    first_nonzero = next((index for index, number in enumerate(numbers, 1) if number), len(numbers))
    kept = {"^": first_nonzero, "~": 2, "~>": 2, "~=": max(len(numbers) - 1, 1)}.get(operator)
    comparisons = {
        ">=": [(low, BEYOND)],
        ">": [(after, BEYOND)],
        "<": [(FIRST, low)],
        "<=": [(FIRST, after)],
        "!=": [(FIRST, low), (after, BEYOND)],
    }
    return _of(comparisons.get(operator, [(low, _after(numbers[:kept]))]))


def _of(spans: Iterable[Span]) -> Range:
    merged: list[Span] = []
    for low, high in sorted(span for span in spans if span[0] < span[1]):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return Range(tuple(merged))


def _describe(span: Span) -> str:
    for length in (1, 2, 3):
        if span == line_of(span[0], length):
            return dotted(span[0][:length])
    bounds = ((">=", span[0], FIRST), ("<", span[1], BEYOND))
    return " ".join(f"{sign}{dotted(bound)}" for sign, bound, none in bounds if bound != none) or "*"


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def _padded(numbers: Iterable[int]) -> Release:
    major, minor, patch, *_ = *numbers, 0, 0, 0
    return major, minor, patch


def _after(numbers: tuple[int, ...]) -> Release:
    return _padded((*numbers[:-1], numbers[-1] + 1))
