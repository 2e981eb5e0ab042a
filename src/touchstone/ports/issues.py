"""What working from issues asks of a forge. The local forge has no issues, and is no tracker."""

from datetime import datetime
from typing import NamedTuple, Protocol, runtime_checkable

from touchstone.ports.forge import Comment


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


@runtime_checkable
class Tracker(Protocol):
    def labelled_issues(self, label: str) -> list[int]:
        """The open issues that carry a label, oldest first."""

    def issue(self, number: int, label: str) -> Issue | None:
        """None if there is no such issue. A pull request is not one."""

    def issue_comments(self, number: int) -> list[Comment]:
        """Oldest first."""

    def comment_on_issue(self, number: int, body: str) -> None:
        """Each call adds one."""
