"""The source of a run whose leads only the sandbox can find: a SARIF command's results, or a rule's matches."""

from dataclasses import dataclass

from touchstone.core.leads import Search
from touchstone.core.run_state import Analyzing


@dataclass(frozen=True)
class SearchSource:
    def take(self, state: Analyzing, base: str) -> Search:
        if assignment := state.job.assignment:
            return Search(source="search", rule=assignment.rule)
        return Search(source="sarif")
