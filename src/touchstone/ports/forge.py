"""The interface of a forge adapter, and the data that it returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from touchstone.core.errors import TouchstoneError
from touchstone.core.identity import Identity
from touchstone.system.git import Remote

STRATEGIES = frozenset({"merge", "squash", "rebase", "fast-forward"})
MOST_DETAIL = 6000
CheckState = Literal["success", "failure", "pending", "missing"]
Visibility = Literal["public", "internal", "private"]


class Refused(TouchstoneError):
    """The server rejected the request, with this HTTP `status`."""

    def __init__(self, code: str, message: str, status: int) -> None:
        super().__init__(code, message)
        self.status = status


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
    """`ours` means that our own account opened it, from a branch of this repository that passes `is_our_branch`."""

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


class Passage(NamedTuple):
    """A review's own text, or a comment on `line` of `path` in `commit`. `hunk` is the diff up to that line."""

    text: str
    path: str | None = None
    line: int | None = None
    first_line: int | None = None
    hunk: str = ""
    commit: str | None = None


@dataclass(frozen=True)
class Comment:
    """A comment or a review. `trusted` means that its author has write access; `commit` is the one reviewed."""

    id: str
    kind: Literal["comment", "changes_requested", "approved"]
    body: str
    author: str
    ours: bool
    trusted: bool
    at: datetime
    commit: str | None = None
    parts: tuple[Passage, ...] = ()
    """What `body` was joined from, if any of it is on a line."""
    mentions_us: bool = False

    @property
    def passages(self) -> tuple[Passage, ...]:
        return self.parts or (Passage(self.body),)


class Check(NamedTuple):
    """`detail` describes a failure. A check that is not `readable` represents all that the token may not read."""

    name: str
    state: CheckState
    detail: str = ""
    readable: bool = True
    queued: bool = False
    """It is pending, and no runner has taken it."""


class MergeRules(NamedTuple):
    protected: bool
    allows_auto_merge: bool
    strategies: frozenset[str]
    has_queue: bool = False


class TextRule(NamedTuple):
    """A pushed name or text must hold a match of the regular expression `pattern`, or must not if `forbidden`."""

    about: Literal["branch", "message", "author_email", "committer_email"]
    pattern: str
    forbidden: bool = False


class PushRules(NamedTuple):
    """What the forge demands of a new branch and its commits, as far as the token may read it."""

    closed: str = ""
    """Why our account may not make the branch at all."""
    signed: bool = False
    """A push of an unsigned commit is refused."""
    signed_to_merge: bool = False
    """The base branch takes only signed commits."""
    signed_off: bool = False
    texts: tuple[TextRule, ...] = ()


class DescriptionRules(NamedTuple):
    templates: tuple[str, ...]
    """The paths of the default pull request template, best first. They are compared without regard to case."""
    longest: int
    """The most characters in a description."""


class FileChange(NamedTuple):
    """A mode is git's, such as `100644`. `old_mode` is None for a new file, and `mode` for a removed one."""

    path: str
    old_mode: str | None
    mode: str | None
    content: bytes = b""
    old_object: str = ""


class NewCommit(NamedTuple):
    """A commit to add to `branch`, which is at `parent`."""

    branch: str
    parent: str
    message: str
    author: Identity
    files: tuple[FileChange, ...]


class Audience(NamedTuple):
    """Who may read a repository: anyone, everyone in an organization or on a server, or only those with access."""

    visibility: Visibility
    owner: str
    """Its server and its owner, such as `github.com/acme`, in lower case."""


class Listing(NamedTuple):
    """An owner's repositories, and what has become of those that were known before."""

    usable: list[str]
    """Their slugs, without forks, mirrors, or archived or empty ones."""
    names: dict[str, str]
    """The present slug of each known one that still exists."""
    archived: set[str]


class Labelling(NamedTuple):
    """The latest application of a label. `text_stands` means the title and body are known to be unchanged since."""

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
    shares_numbers: bool = True
    """Whether issues and pull requests are numbered in one series."""


class OwnIssue(NamedTuple):
    """An issue that our own account opened."""

    number: int
    body: str
    is_open: bool


class ForgeReader(Protocol):
    """Changes nothing on the forge."""

    def remote(self) -> Remote:
        """The repository's git address, with a credential that is valid now."""

    def audience(self) -> Audience:
        """Asks the forge each time, as a repository can be made public or be transferred."""

    def open_pull_requests(self) -> list[PullRequest]:
        """Every open pull request, whoever opened it."""

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        """Every pull request in any state, newest first, fetched only as far as it is read."""

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        """Pull requests in any state whose head is, or was, this branch of this repository; newest first."""

    def pull_request(self, number: int) -> PullRequest: ...

    def closed_with_news(self, cursor: str | None) -> tuple[list[PullRequest], str]:
        """Closed pull requests that may have new comments since the call that gave `cursor`, and the next cursor."""

    def opened_at(self, number: int) -> datetime: ...

    def head_ref(self, pull: PullRequest) -> str:
        """The ref of this repository from which git can fetch its head, even if that is in a fork."""

    def has_branch(self, branch: str) -> bool: ...

    def comments(self, number: int) -> list[Comment]:
        """Oldest first. A review holds its comments on lines, but not replies. Dismissed reviews are left out."""

    def check_state(self, name: str, branch: str) -> CheckState:
        """How the latest run of a workflow or status check on a branch ended."""

    def checks(self, commit: str) -> list[Check]:
        """The latest result of every check on a commit."""

    def required_check_state(self, name: str, commit: str) -> CheckState:
        """Like `check_state`, for one commit."""

    def merge_rules(self, branch: str) -> MergeRules: ...

    def identity(self) -> Identity:
        """A name and an address that the forge links to our account. It is the private address, if there is one."""

    def push_rules(self, branch: str, base: str) -> PushRules:
        """The rules for a `branch` that does not exist yet, and that is to be merged into `base`."""

    def description_rules(self) -> DescriptionRules:
        """Sends no request."""


class ForgeWriter(Protocol):
    """Changes pull requests."""

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        """Safe to repeat: gives the branch's open pull request if there is one already."""

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        """Safe to repeat. Turns an open pull request into a draft, or marks it ready, as `draft` says."""

    def close_pull_request(self, number: int) -> None:
        """Safe to repeat. Keeps the branch, and leaves a merged pull request as it is."""

    def comment(self, number: int, body: str) -> None:
        """Each call adds a comment, so a failed request is not retried."""

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Safe to repeat. Creates the labels that the repository lacks."""

    def remove_label(self, number: int, label: str) -> None:
        """Safe to repeat."""

    def add_people(self, number: int, reviewers: Sequence[str], assignees: Sequence[str]) -> list[str]:
        """Safe to repeat, and removes nobody. Gives the names that the forge refused, which do not stop the others.

        A reviewer such as `acme/core` is a team.
        """

    def merge(self, number: int, head: str, strategy: str, message: str = "") -> None:
        """Merge now, if the head is still `head` and no rule is bypassed. Otherwise raise `merge-refused`.

        `message` is the commit message of a squash.
        """


class ForgeAdmin(Protocol):
    """Used by `doctor` and `setup`. Only `create_label` writes."""

    def account(self) -> str:
        """The login that we are signed in as. Raises if it cannot read the repository."""

    def check_can_push(self) -> None:
        """Raise, naming the fix, if every push would be refused."""

    def missing_labels(self, names: Sequence[str]) -> list[str]: ...

    def create_label(self, name: str) -> None:
        """Safe to repeat."""


@runtime_checkable
class IssueTracker(Protocol):
    """Reads issues. Optional, as a forge may have no issue tracker."""

    def labelled_issues(self, label: str) -> list[int]:
        """The open issues that carry a label, oldest first."""

    def issue(self, number: int, label: str) -> Issue | None:
        """None if there is no such issue. A pull request is not one."""

    def issue_comments(self, number: int) -> list[Comment]:
        """Oldest first."""


@runtime_checkable
class IssueWriter(Protocol):
    """Writes to issues, and finds our own. An adapter that implements `IssueTracker` implements this too."""

    def comment_on_issue(self, number: int, body: str) -> None:
        """Each call adds a comment."""

    def own_issue(self, number: int) -> OwnIssue | None:
        """None if it is gone, or is someone else's."""

    def own_issues(self, is_open: bool) -> Iterator[OwnIssue]:
        """The open ones or the closed ones, newest first, fetched only as far as they are read."""

    def open_issue(self, title: str, body: str) -> int:
        """Gives its number. A failed request is not retried."""

    def edit_issue(self, number: int, body: str, *, is_open: bool) -> None:
        """Safe to repeat."""


@runtime_checkable
class LabelRemover(Protocol):
    """Deletes the labels that we made. Optional, as a forge may keep no list of labels."""

    def own_labels(self) -> list[str]:
        """The repository's own labels that Touchstone made, unless someone has changed their description."""

    def labelled_texts(self, label: str) -> Iterator[str]:
        """The description of each issue and pull request that carries the label, in any state."""

    def delete_label(self, name: str) -> None:
        """Safe to repeat. Leaves any label that is not among `own_labels`."""


@runtime_checkable
class CommitMaker(Protocol):
    """Makes commits through the API, which the forge signs with its own key. Optional."""

    def make_commit(self, new: NewCommit) -> None:
        """The caller makes the branch, and then fetches it, checks the commit and deletes the branch."""


class Forge(ForgeReader, ForgeWriter, ForgeAdmin, Protocol):
    """What every forge adapter implements."""


class ReadOnlyForge(ForgeReader):
    """A forge that has no method that writes, and whose remote cannot be pushed to. A whole forge is not this type."""

    def __init__(self, forge: ForgeReader) -> None:
        for protocol in (ForgeReader, IssueTracker):
            for name in vars(protocol):
                if not name.startswith("_") and hasattr(forge, name):
                    setattr(self, name, getattr(forge, name))
        vars(self)["remote"] = lambda: replace(forge.remote(), may_push=False)


def read_only(forge: ForgeReader) -> ReadOnlyForge:
    return ReadOnlyForge(forge)  # type: ignore[abstract]  # Its methods are set on the instance.
