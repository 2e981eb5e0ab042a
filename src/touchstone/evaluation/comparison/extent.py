"""How much of a benchmark was run, and why no more."""

from collections.abc import Iterator

from pydantic import BaseModel

from touchstone.core.sanitize import first_few

EXTENT = "benchmark.json"
_NAMED = 3


class Extent(BaseModel, defer_build=True):
    """The two tables give each task's reason. A task that was not installed is tried again; one left out is not."""

    planned: int = 0
    made: int = 0
    spent_usd: float = 0
    """With the calls of attempts that did not count."""
    budget_ran_out: bool = False
    not_installed: dict[str, str] = {}
    left_out: dict[str, str] = {}

    def sentences(self) -> Iterator[str]:
        if self.made < self.planned:
            cause = ", as the budget ran out" if self.budget_ran_out else ""
            yield f"Only {self.made:,} of the {self.planned:,} attempts were made{cause}."
        if self.not_installed:
            yield f"These tasks could not be installed or tested: {first_few(list(self.not_installed), _NAMED)}."
        if self.left_out:
            yield f"These tasks were left out, as their answer was in reach: {first_few(list(self.left_out), _NAMED)}."
