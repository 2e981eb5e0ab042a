"""Reads the version ranges of npm, Cargo, Poetry and PEP 440, to compare them with those a profile supports."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

Release = tuple[int, ...]
_CLAUSE = re.compile(r"(\^|~=|~>?|[<>]=?|!=|=*)\s*v?(\d{1,18}(?:\.\d{1,18})*)[\w.*+!-]*")


@dataclass(frozen=True)
class Span:
    """From `lowest` up to, but without, `ceiling`."""

    lowest: Release
    ceiling: Release | None

    def __str__(self) -> str:
        return ".".join(map(str, self.lowest))

    def holds(self, release: Release) -> bool:
        return _padded(self.lowest) <= _padded(release) and self.reaches(release)

    def reaches(self, release: Release) -> bool:
        return self.ceiling is None or _padded(release) < _padded(self.ceiling)


@cache
def spans(versions: str) -> tuple[Span, ...]:
    """Parses a range into its alternatives, oldest first. `*`, a tag or a URL gives none."""
    found = filter(None, map(_span, re.split(r"\|\|?", versions[:500])))
    return tuple(sorted(found, key=lambda span: span.lowest))


def series(version: str) -> str:
    """The part of a version that compatible releases share: `19` of 19.1.2, and `0.115` of 0.115.4."""
    numbers = version.split(".")
    return ".".join(numbers[: 2 if numbers[0] == "0" else 1])


@cache
def standing(span: Span, supported: str) -> Literal["within", "newer", "older"]:
    version = Version(str(span))
    unmet = [clause for clause in SpecifierSet(supported) if not clause.contains(version)]
    bounds = [Version(clause.version.removesuffix(".*")) for clause in unmet]
    if unmet and all(version >= bound for bound in bounds):
        return "newer"
    return "within" if all(span.reaches(bound.release) for bound in bounds) else "older"


def _span(text: str) -> Span | None:
    text = re.sub(r"^(\S+)\s+-\s+", r">=\1 <=", text.strip(" ()"))
    if not _CLAUSE.match(text) or "/" in text:
        return None
    floors, ceilings = [], []
    for operator, number in _CLAUSE.findall(text):
        release = tuple(map(int, number.split(".")))
        if operator not in ("<", "<=", "!="):
            floors.append(release)
        if operator not in (">", ">=", "!="):
            ceilings.append(_ceiling(operator, release))
    return Span(max(floors), min(ceilings, default=None)) if floors else None


def _ceiling(operator: str, release: Release) -> Release:
    if operator == "<":
        return release
    first_nonzero = next((index for index, number in enumerate(release, 1) if number), len(release))
    kept = release[: {"^": first_nonzero, "~": 2, "~>": 2, "~=": max(len(release) - 1, 1)}.get(operator)]
    return (*kept[:-1], kept[-1] + 1)


def _padded(release: Release) -> Release:
    return (*release, 0, 0, 0, 0)[:4]
