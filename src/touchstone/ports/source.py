"""Where a loop gets reported problems from, when it does not look for its own."""

from typing import Protocol

from touchstone.core.job import Lead
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Analyzing


class Source(Protocol):
    def take(self, state: Analyzing, base: str) -> Analyzing | None:
        """The run with its lead, or None if no lead awaits work. Raises if the lead that it had is withdrawn."""


class SourceWriter(Protocol):
    def give_up(self, lead: Lead, result: RunResult) -> None:
        """Keep the lead from being taken again, and tell whoever reported it."""
