"""An error or warning about a key, and helpers for its message. Its line is looked up only when it is reported."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Literal

from touchstone.config.checks.pasted import hide, pasted_credentials
from touchstone.config.toml.document import Document
from touchstone.config.toml.lines import Key
from touchstone.core import sanitize
from touchstone.core.errors import ConfigError, Problem

_BARE_NAME = re.compile(r"[A-Za-z0-9_-]{1,120}")
_MOST_FAULTS = 200
_MOST_CHOICES = 12
_PASTED = (
    "this looks like a credential; remove it and revoke it. "
    "Credentials come from environment variables, such as the one that engine.api_key_env names"
)


@dataclass(frozen=True)
class Fault:
    """An error or warning. `key` is in `document` or, while that is None, in the merged layers."""

    code: str
    key: Key
    message: str
    severity: Literal["error", "warning"] = "error"
    document: Document | None = None

    def within(self, document: Document, prefix: Key = ()) -> "Fault":
        return replace(self, document=document, key=(*prefix, *self.key))

    def problem(self) -> Problem:
        assert self.document
        # These two name the key in their message, so they are shown under its table.
        subject = dotted(self.key[:-1] if self.code in ("unknown-key", "missing-key") else self.key)
        message = hide(f"{subject}: {self.message}" if subject else self.message)
        return Problem(self.code, message, self.severity, self.document.path, self.document.line_of(self.key))


def settle(faults: Iterable[Fault], unreadable: Iterable[Problem] = ()) -> list[Problem]:
    """Raises all the errors, in file order, or else returns the warnings. Only a key's first fault is reported."""
    first: dict[object, Fault] = {}
    for fault in faults:
        first.setdefault((fault.document, fault.key, fault.severity), fault)
    problems = [*unreadable, *(fault.problem() for fault in first.values())]
    problems.sort(key=lambda problem: (problem.path or "", problem.line or 0))
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise ConfigError(errors)
    return problems


def first_faults(errors: Iterable[Fault]) -> list[Fault]:
    """Stops after 200 faults, since describing and locating each can take a pass over the file."""
    found = list(islice(errors, _MOST_FAULTS + 1))
    if len(found) > _MOST_FAULTS:
        found[-1] = replace(found[-1], message=f"{found[-1].message} (further faults are not shown)")
    return found


def credential_faults(document: Document, *, by_name: bool = True) -> list[Fault]:
    keys = pasted_credentials(document.data, by_name=by_name)
    return first_faults(Fault("pasted-credential", key, _PASTED, document=document) for key in keys)


def conflict(key: Key, message: str) -> Fault:
    return Fault("conflicting-keys", key, message)


def incomplete(key: Key, message: str) -> Fault:
    return Fault("incomplete-keys", key, message)


def missing(key: Key, fix: str) -> Fault:
    return Fault("missing-key", key, f"missing key {quoted(key[-1])}; {fix}")


@lru_cache(maxsize=4096)
def dotted(key: Key) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else "." + _written(part) for part in key)
    return "".join(parts).removeprefix(".")


def quoted(value: object) -> str:
    """A value as a message shows it. Credentials are redacted before it is cut, as half of one is not recognised."""
    return json.dumps(sanitize.shorten(hide(str(value)), 120), ensure_ascii=False)


def suggest(word: str, choices: Iterable[str], otherwise: str = "", closeness: float = 0.65) -> str:
    """The end of a message: the nearest choice, or else all of them, or else `otherwise`."""
    known = tuple(choices)
    if nearest := _nearest(word[:120].lower(), known, closeness):
        return f" (did you mean {quoted(nearest)}?)"
    if otherwise and not 0 < len(known) <= _MOST_CHOICES:
        return f"; {otherwise}"
    return f"; use one of {', '.join(known)}"


@lru_cache(maxsize=256)
def _nearest(word: str, choices: tuple[str, ...], closeness: float) -> str | None:
    lowered = {choice.lower(): choice for choice in choices}
    return next((lowered[match] for match in difflib.get_close_matches(word, lowered, 1, closeness)), None)


def _written(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quoted(name)
