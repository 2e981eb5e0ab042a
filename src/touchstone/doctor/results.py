"""What a check found."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from touchstone.core.errors import TouchstoneError, Transient

Level = Literal["PASS", "WARN", "FAIL"]
# Our messages give the cause, and then the fix. A server's words are in brackets.
_BEFORE_THE_FIX = re.compile(r"; (?![^(]*\))")


@dataclass(frozen=True)
class Result:
    id: str
    level: Level
    summary: str
    repair: str | None = None


def passed(id: str, summary: str) -> Result:
    return Result(id, "PASS", summary)


def warned(id: str, summary: str, repair: str) -> Result:
    return Result(id, "WARN", summary, repair)


def failed(id: str, summary: str, repair: str) -> Result:
    return Result(id, "FAIL", summary, repair)


def from_message(id: str, level: Level, message: str, otherwise: str) -> Result:
    """Splits a message into cause and fix. `otherwise` is the fix if the message gives none."""
    cause, *fix = _BEFORE_THE_FIX.split(message, maxsplit=1)
    return Result(id, level, cause, fix[0] if fix else otherwise)


def from_error(id: str, error: TouchstoneError | OSError) -> Iterator[Result]:
    if isinstance(error, OSError):
        yield failed(id, str(error), "check that path, its permissions and the room on its disk")
        return
    waiting_helps = isinstance(error, Transient)
    otherwise = "check the address and the network, then try again" if waiting_helps else "correct that, then try again"
    yield from (from_message(id, "FAIL", str(problem), otherwise) for problem in error.problems)


def attempt(id: str, step: Callable[[], Result]) -> Iterator[Result]:
    """Runs one step of a check, turning its error into a result so that later steps still run."""
    try:
        yield step()
    except (TouchstoneError, OSError) as error:
        yield from from_error(id, error)
