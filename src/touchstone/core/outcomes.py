"""How a run ends, and what becomes of its finding."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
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


@dataclass(frozen=True)
class FindingRecord:
    id: str
    loop: str
    state: FindingState
    title: str
    risk: str
    branch: str | None = None
    draft: bool = False
    url: str | None = None
    number: int | None = None
    head: str | None = None
    """The commit that we published. Any other on the branch is a person's."""
    proof: str | None = None
    fingerprint: str | None = None
    follow_ups: int = 0
    mergeable_commit: str | None = None
    """The commit that this runner verified independently, as low risk and approved. It never comes from the forge."""
    waiting_for: str | None = None
    """Why it has not been merged for you, one condition on each line."""
    rejection: str | None = None
    """A maintainer's reason for closing it."""
    memory: Literal["pinned", "forgotten"] | None = None
    """A pinned finding is in every prompt. A forgotten one is in none, and may be proposed again."""
    trouble: str | None = None
    """Why nobody should merge it as it stands, such as a failing check or a conflict."""
    ended_at: str | None = None
    """When the forge says that it was merged or closed, in ISO format and UTC."""
    faulty: bool = False
    """Whether its patch broke an old test, or its review rejected it."""
    leads: str = ""
    """The keys of the lead that it fixes, with spaces between them."""
    assignment: str | None = None
    """The id of the shared rule or campaign that it came from."""

    def stored(self) -> dict[str, object]:
        """Under the names that the database and the commands' JSON use."""
        return {"cleared" if name == "mergeable_commit" else name: value for name, value in asdict(self).items()}
