"""What Touchstone asks of a forge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from touchstone.system.git import Remote

BRANCH_PREFIX = "touchstone/"
CheckState = Literal["success", "failure", "pending", "missing"]


@dataclass(frozen=True)
class NewPullRequest:
    branch: str
    base: str
    title: str
    body: str
    draft: bool = False


@dataclass(frozen=True)
class PullRequest:
    """`ours` means that our own account opened it, from a `touchstone/` branch of this repository."""

    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    branch: str
    head: str
    title: str
    body: str
    draft: bool
    labels: tuple[str, ...]
    ours: bool


class Forge(Protocol):
    def remote(self) -> Remote:
        """The repository's git address, with a credential that is valid now."""

    def open_pull_requests(self) -> list[PullRequest]:
        """Every open pull request, whoever opened it."""

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        """Those in any state whose head is, or was, this branch of this repository; newest first."""

    def pull_request(self, number: int) -> PullRequest: ...

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        """Safe to repeat: gives the branch's open pull request if there is one already."""

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Safe to repeat. Creates the labels that the repository lacks."""

    def check_state(self, name: str, branch: str) -> CheckState:
        """How the latest run of a workflow or status check on a branch ended."""
