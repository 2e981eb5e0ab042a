"""Asks for what the flags of `init` left out. Without a terminal, it reports which flags to add."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from touchstone.config.checks.faults import suggest
from touchstone.config.checks.pasted import hide
from touchstone.core import sanitize
from touchstone.core.errors import ConfigError, Problem, UsageError

Reader = Callable[[str], str]
"""Returns the value in its normal form, or raises a ValueError that says what to type."""


def reader_of(kind: Any) -> Reader:
    """A reader that validates text as one of the configuration's value types."""

    def read(text: str) -> str:
        try:
            return str(TypeAdapter(kind).validate_python(text))
        except ValidationError as error:
            raise ValueError(str(error.errors()[0].get("ctx", {}).get("error", "this may not be blank"))) from None

    return read


def one_of(choices: Sequence[str]) -> Reader:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"that is not a choice{suggest(text, choices)}")
        return text.lower()

    return read


def given(flag: str, value: str | None, read: Reader) -> str | None:
    """The validated value of a flag, or None if it was left out."""
    try:
        return None if value is None else read(value.strip())
    except ValueError as error:
        raise ConfigError([Problem("invalid-value", hide(f"{flag}: {error}"))]) from None


class Questions:
    """Without a terminal, missing answers are collected, so that `raise_problems` can name every flag at once."""

    def __init__(self, *, interactive: bool) -> None:
        self.interactive = interactive
        self._problems: list[Problem] = []

    def ask(self, question: str, read: Reader, default: str) -> str:
        """Without a terminal, returns `default`. An empty one makes the answer optional."""
        return self._prompt(question, read, default) if self.interactive else default

    def require(self, question: str, read: Reader, otherwise: str) -> str:
        """A question with no default. Without a terminal, `otherwise` is recorded as an error."""
        if self.interactive:
            return self._prompt(question, read, None)
        self.refuse("choice-needed", otherwise)
        return ""

    def refuse(self, code: str, message: str) -> None:
        self._problems.append(Problem(code, hide(message)))
        if self.interactive:
            self.raise_problems()

    def raise_problems(self) -> None:
        if self._problems:
            raise ConfigError(self._problems)

    def _prompt(self, question: str, read: Reader, default: str | None) -> str:
        while True:
            try:
                typed = input(sanitize.printable(f"{question} [{default}]: " if default else f"{question}: ")).strip()
                return default if default is not None and not typed else read(typed)
            except ValueError as error:
                print(sanitize.printable(hide(f"  {error}")))
            except EOFError:
                raise UsageError("choice-needed", "the question went unanswered, so nothing was written") from None
