"""What Touchstone asks of a forge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from touchstone.core.errors import TouchstoneError
from touchstone.system.git import Remote

BRANCH_PREFIX = "touchstone/"
STRATEGIES = frozenset({"merge", "squash", "rebase", "fast-forward"})
MOST_DETAIL = 6000
CheckState = Literal["success", "failure", "pending", "missing"]


class Behind(TouchstoneError):
    """A merge is refused until the branch is up to date with its base."""


class Undecided(TouchstoneError):
    """A merge is refused until the forge has worked out whether it may be made."""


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
    base: str
    head: str
    title: str
    body: str
    draft: bool
    labels: tuple[str, ...]
    ours: bool
    ended_at: datetime | None = None
    author: str = ""
    internal: bool = False
    """Its branch is in this repository, so someone with write access pushed it."""


@dataclass(frozen=True)
class Comment:
    """A comment or a review. `trusted` means that its author has write access; `commit` is what a review was of."""

    id: str
    kind: Literal["comment", "changes_requested", "approved"]
    body: str
    author: str
    ours: bool
    trusted: bool
    at: datetime
    commit: str | None = None


class Check(NamedTuple):
    """`detail` is what the forge can tell of a failure. One that is not `readable` stands for those that it hides."""

    name: str
    state: CheckState
    detail: str = ""
    readable: bool = True


class MergeRules(NamedTuple):
    protected: bool
    allows_auto_merge: bool
    strategies: frozenset[str]
    has_queue: bool = False


class Labelling(NamedTuple):
    """The last time that a label was applied. `text_stands` only if title and body are known to be as they were."""

    id: str
    by: str
    at: datetime
    by_a_writer: bool
    text_stands: bool


class Issue(NamedTuple):
    """`labelling` is None unless it carries the label that was asked about, and the forge can tell who applied it."""

    number: int
    url: str
    title: str
    body: str
    is_open: bool
    assigned: bool
    labelling: Labelling | None


class ForgeReader(Protocol):
    """Changes nothing on the forge."""

    def remote(self) -> Remote:
        """The repository's git address, with a credential that is valid now."""

    def open_pull_requests(self) -> list[PullRequest]:
        """Every open pull request, whoever opened it."""

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        """Every pull request in any state, newest first, fetched only as far as it is read."""

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        """Those in any state whose head is, or was, this branch of this repository; newest first."""

    def pull_request(self, number: int) -> PullRequest: ...

    def closed_with_news(self, cursor: str | None) -> tuple[list[PullRequest], str]:
        """The closed ones that may have had a comment since the call that gave `cursor`, and the next cursor."""

    def opened_at(self, number: int) -> datetime: ...

    def head_ref(self, pull: PullRequest) -> str:
        """The ref of this repository from which git can fetch its head, even if that is in a fork."""

    def has_branch(self, branch: str) -> bool: ...

    def comments(self, number: int) -> list[Comment]:
        """Oldest first. A review's body includes its comments on lines. Dismissed reviews are left out."""

    def check_state(self, name: str, branch: str) -> CheckState:
        """How the latest run of a workflow or status check on a branch ended."""

    def checks(self, commit: str) -> list[Check]:
        """The latest result of every check on a commit."""

    def required_check_state(self, name: str, commit: str) -> CheckState:
        """Like `check_state`, for one commit."""

    def merge_rules(self, branch: str) -> MergeRules: ...


class ForgeWriter(Protocol):
    """Changes pull requests."""

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        """Safe to repeat: gives the branch's open pull request if there is one already."""

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        """Safe to repeat. Turns an open pull request into a draft, or marks it ready, as `draft` says."""

    def close_pull_request(self, number: int) -> None:
        """Safe to repeat. Keeps the branch, and leaves a merged pull request as it is."""

    def comment(self, number: int, body: str) -> None:
        """Each call adds one, so a request that may have arrived is not sent again."""

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Safe to repeat. Creates the labels that the repository lacks."""

    def remove_label(self, number: int, label: str) -> None:
        """Safe to repeat."""

    def merge(self, number: int, head: str, strategy: str, message: str = "") -> None:
        """Merge now, if the head is still `head` and no rule is bypassed. Otherwise raise `merge-refused`.

        A squash gets `message`.
        """


class ForgeAdmin(Protocol):
    """What `doctor` and `setup` ask. Nothing but `create_label` writes."""

    def account(self) -> str:
        """Whom the forge takes us for, once it has shown us the repository."""

    def check_can_push(self) -> None:
        """Raise, naming the fix, if a push would be refused whatever it held."""

    def missing_labels(self, names: Sequence[str]) -> list[str]: ...

    def create_label(self, name: str) -> None:
        """Safe to repeat."""


@runtime_checkable
class IssueTracker(Protocol):
    """Reads issues. A forge may have none."""

    def labelled_issues(self, label: str) -> list[int]:
        """The open issues that carry a label, oldest first."""

    def issue(self, number: int, label: str) -> Issue | None:
        """None if there is no such issue. A pull request is not one."""

    def issue_comments(self, number: int) -> list[Comment]:
        """Oldest first."""


@runtime_checkable
class IssueWriter(Protocol):
    """Every `IssueTracker` is one."""

    def comment_on_issue(self, number: int, body: str) -> None:
        """Each call adds one."""


class Forge(ForgeReader, ForgeWriter, ForgeAdmin, Protocol):
    """What every forge adapter implements."""


class ReadOnlyForge(ForgeReader):
    """A forge without its methods that write. A stage that asks for this type cannot be handed a whole forge."""

    def __init__(self, forge: ForgeReader) -> None:
        for protocol in (ForgeReader, IssueTracker):
            for name in vars(protocol):
                if not name.startswith("_") and hasattr(forge, name):
                    setattr(self, name, getattr(forge, name))


def read_only(forge: ForgeReader) -> ReadOnlyForge:
    return ReadOnlyForge(forge)  # type: ignore[abstract]  # Its methods are set on the instance.
