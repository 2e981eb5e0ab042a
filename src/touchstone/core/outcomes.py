"""How a run ends."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Outcome = Literal["completed", "no_change", "rehearsed", "failed", "blocked"]
FindingState = Literal[
    "proposed", "awaiting_human", "awaiting_checks", "merged", "closed", "reaped", "failed", "shadowed", "paused"
]
OPEN_STATES: tuple[FindingState, ...] = ("awaiting_human", "awaiting_checks")


@dataclass(frozen=True)
class RunResult:
    """`reason` is a stable code; `detail` is for people."""

    loop: str
    outcome: Outcome
    reason: str
    detail: str
    finding: str | None = None

    def __str__(self) -> str:
        # Indenting keeps a model's or a gate's lines from passing as the runner's own.
        return f"{self.loop}: {self.outcome} ({self.reason}): {self.detail}".replace("\n", "\n  | ")


def exit_code(results: Iterable[RunResult]) -> int:
    outcomes = {result.outcome for result in results}
    return 3 if "blocked" in outcomes else 1 if "failed" in outcomes else 0
