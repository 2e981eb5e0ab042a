"""The hub's name and the fleet's limits. They are apart from the reports, which `sync` need not load."""

from touchstone.core.answers import Value

HUB = "hub"
"""The name under which the hub's own faults are listed among the members. It cannot be a member's slug."""


class FleetLimits(Value):
    monthly_usd: float
    monthly_tokens: int | None = None
    max_open_pull_requests: int
    max_parallel_runs: int

    @property
    def of_work(self) -> str:
        return f"Open pull requests: at most {self.max_open_pull_requests}. Runs at a time: {self.max_parallel_runs}."
