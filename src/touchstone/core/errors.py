"""The one kind of expected failure. Its code is stable, and is also a stopped run's reason."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    severity: Literal["error", "warning"] = "error"
    path: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class TouchstoneError(Exception):
    """Something failed. The message names the place, the cause and the fix."""

    exit_code = 1

    def __init__(self, code: str, message: str, *, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.code = self.cause = code
        self.problems = [Problem(code, message, path=path, line=line)]

    def caused_by(self, cause: str) -> Self:
        """For a code that has several causes, of which only some need a person."""
        self.cause = cause
        return self

    def __str__(self) -> str:
        return "\n".join(str(problem) for problem in self.problems)


class Transient(TouchstoneError):
    """A failure outside Touchstone that may go away after a wait."""

    def __init__(self, code: str, message: str, *, retry_after: float = 0) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after


class Blocked(TouchstoneError):
    """A rule refused the action, so trying again changes nothing."""

    exit_code = 3


class Postponed(Blocked, Transient):
    """A rule refused for now. It is tried again later."""


class UsageError(TouchstoneError):
    exit_code = 2


class ConfigError(TouchstoneError):
    """Every fault found in the configuration."""

    exit_code = 78

    def __init__(self, problems: Iterable[Problem]) -> None:
        found = list(dict.fromkeys(problems))
        super().__init__(found[0].code, found[0].message)
        self.problems = found
        self.cause = "config-refused"


class Interrupted(BaseException):
    """A signal asked the process to stop. Not an Exception, so that only cleanup code sees it."""

    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number
