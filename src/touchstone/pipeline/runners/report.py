"""What a test runner reported, in one form for every runner."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from touchstone.core.answers import Value

Outcome = Literal["passed", "failed", "skipped", "unloaded"]
Cause = Literal["assertion", "error", "timeout"]
FAILED = ("failed", "unloaded")
OUTPUT_CHARACTERS = 4_000
"""The most that a case keeps of its error, and of its output."""


class CaseId(NamedTuple):
    """A test. `file` is from the repository's root. `name` is unique in it, and the same in every copy and run."""

    file: str
    name: str

    def __str__(self) -> str:
        return "::".join(filter(None, self))


class Case(NamedTuple):
    """One run of one test. An expected failure is `skipped`.

    A file that could not be imported or compiled is one case, `unloaded` and with no name.
    """

    file: str
    name: str
    outcome: Outcome
    cause: Cause | None = None
    error: str = ""
    """The exception's type and message, such as `NameError: name 'x' is not defined`."""
    raised_in: str = ""
    """The innermost file of the stack that is the repository's own, and no dependency's."""
    output: str = ""
    """What the runner shows of a failure."""

    @property
    def id(self) -> CaseId:
        return CaseId(self.file, self.name)


class Report(Value):
    """The cases of one run of a gate. A test that was repeated has a case for each time."""

    runners: tuple[str, ...]
    cases: tuple[Case, ...]
    is_complete: bool = True
    """False if a runner crashed or gave up, and so left tests out."""

    @cached_property
    def by_id(self) -> dict[CaseId, Case]:
        """Each test's worst case."""
        order = {"skipped": 0, "passed": 1, "failed": 2, "unloaded": 2}
        return {case.id: case for case in sorted(self.cases, key=lambda case: order[case.outcome])}

    @cached_property
    def passed(self) -> set[CaseId]:
        return {name for name, case in self.by_id.items() if case.outcome == "passed"}

    @cached_property
    def failed(self) -> set[CaseId]:
        return {name for name, case in self.by_id.items() if case.outcome in FAILED}

    @cached_property
    def files(self) -> set[str]:
        return {case.file for case in self.cases}


NO_REPORT = Report(runners=(), cases=())


class HashSeed(NamedTuple):
    """Decides the order of Python's sets. With `varies`, some of the repeats get other seeds."""

    value: int
    varies: bool = False


class Selection(NamedTuple):
    """The tests to run: by file, their names, or None for all of its tests.

    A runner that can give each repeat a fresh state runs them `times` times, and any other runs them once.
    """

    files: dict[str, list[str] | None]
    times: int = 1
    seed: HashSeed | None = None

    @classmethod
    def of(cls, tests: Iterable[CaseId], times: int = 1, seed: HashSeed | None = None) -> "Selection":
        """An id with no name stands for its whole file."""
        names: dict[str, list[str]] = {}
        for test in sorted(tests):
            names.setdefault(test.file, []).append(test.name)
        return cls({file: None if "" in each else each for file, each in names.items()}, times, seed)
