"""Flaky tests as a source of leads: those that earlier runs met, and those that repeating the suite will show."""

from dataclasses import dataclass

from touchstone.config.gates import has_test_gate
from touchstone.config.loop import Loop
from touchstone.core.leads import Search
from touchstone.core.run_state import Analyzing, Stopped, no_change
from touchstone.state.flaky_tests import seen_flaky
from touchstone.state.store import Store


@dataclass(frozen=True)
class FlakyTests:
    store: Store
    loop: Loop

    def take(self, state: Analyzing, base: str) -> Search | Stopped:
        if not has_test_gate(self.loop.at(base).all_targets):
            return no_change(state.job, "no-lead", "no test gate is enabled, so no test can be repeated")
        return Search(source="flaky", tests=seen_flaky(self.store.database))
