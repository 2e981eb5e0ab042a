"""What an evaluation's command found wrong. Callers branch on the code, so a code never changes."""

from collections.abc import Iterable
from dataclasses import dataclass

from touchstone.core.errors import Problem, TouchstoneError

MOST_FAULTS = 20
"""How many faults of one file are reported together."""


@dataclass(frozen=True)
class Diagnostic(Problem):
    """Lines and columns count from 1. `subject` is the pack, indicator or file that it is about."""

    column: int | None = None
    subject: str | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line, self.column) if part)
        return f"{place}: {self.message}" if place else self.message


class Refused(TouchstoneError):
    """Every fault that stops the command."""

    def __init__(self, *problems: Diagnostic) -> None:
        super().__init__(problems[0].code, problems[0].message)
        self.problems = list(dict.fromkeys(problems))


def refuse_errors(problems: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Raises if any is an error, and otherwise gives the warnings."""
    found = list(problems)
    if any(problem.severity == "error" for problem in found):
        raise Refused(*found)
    return found
