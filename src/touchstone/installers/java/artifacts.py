"""Names and versions in a Maven repository."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

_NAME = re.compile(r"\w[\w+~-]*(?:\.[\w+~-]+)*", re.ASCII)
_RANGE = re.compile(r"([\[(\]])([^,\[\]()]*)(?:(,)([^,\[\]()]*))?([\])\[])")
_NEWEST = ("", "LATEST", "RELEASE", "latest.release", "latest.integration")
# Every other qualifier comes after these, and a number after that.
_QUALIFIERS = {"alpha": -5, "a": -5, "beta": -4, "b": -4, "milestone": -3, "m": -3, "rc": -2, "cr": -2, "snapshot": -1}
_QUALIFIERS |= dict.fromkeys(("", "ga", "final", "release"), 0)


class Artifact(NamedTuple):
    """`version` may be a range, or empty for the newest."""

    group: str
    name: str
    version: str
    extension: str = "jar"
    classifier: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, (self.group, self.name, self.version)))

    @property
    def key(self) -> str:
        return f"{self.group}:{self.name}"

    @property
    def is_open(self) -> bool:
        return self.version in _NEWEST or self.version.startswith(("[", "(", "]")) or self.version.endswith("+")

    @property
    def is_valid(self) -> bool:
        """Whether its parts are plain names. They come from untrusted files, and become paths and addresses."""
        parts = (self.group, self.name, self.extension, self.classifier or "x", "x" if self.is_open else self.version)
        return all(len(part) <= 200 and _NAME.fullmatch(part) for part in parts)

    @property
    def versions_folder(self) -> str:
        return f"{self.group.replace('.', '/')}/{self.name}"

    @property
    def folder(self) -> str:
        return f"{self.versions_folder}/{self.version}"

    @property
    def path(self) -> str:
        stem = "-".join(filter(None, (self.name, self.version, self.classifier)))
        return f"{self.folder}/{stem}.{self.extension}"

    @property
    def pom(self) -> "Artifact":
        return Artifact(self.group, self.name, self.version, "pom")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def newest(wanted: str, versions: Iterable[str]) -> str | None:
    """The highest release that an open version allows."""
    best = None
    for version in versions:
        is_usable = is_name(version) and not version.endswith("-SNAPSHOT") and _allows(wanted, version)
        if is_usable and (best is None or _compare(version, best) > 0):
            best = version
    return best


def _allows(wanted: str, version: str) -> bool:
    if wanted in _NEWEST or wanted.endswith("+"):
        return wanted in _NEWEST or version.startswith(wanted[:-1])
    for opening, low, comma, high, closing in _RANGE.findall(wanted.replace(" ", "")):
        top = high if comma else low
        is_above = not low or _compare(version, low) >= (0 if opening == "[" else 1)
        if is_above and (not top or _compare(top, version) >= (0 if closing == "]" else 1)):
            return True
    return False


def _compare(first: str, second: str) -> int:
    for one, other in zip_longest(_parts(first), _parts(second), fillvalue=(0, 0, "")):
        if one != other:
            return 1 if one > other else -1
    return 0


def _parts(version: str) -> list[tuple[int, int, str]]:
    def rank(part: str) -> tuple[int, int, str]:
        if part.isdigit():
            return (2 if int(part) else 0, int(part), "")
        return (_QUALIFIERS[part], 0, "") if part in _QUALIFIERS else (1, 0, part)

    return [rank(part) for part in re.findall(r"[0-9]{1,30}|[a-z]+", version.lower())]
