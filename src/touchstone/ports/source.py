"""Where a loop gets reported problems from, when it does not look for its own."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, Protocol

from touchstone.core.job import GivenUp, IssueLead
from touchstone.core.leads import Search
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Analyzing, Stopped
from touchstone.ports.forge import Forge, IssueTracker, IssueWriter
from touchstone.ports.sandbox import SandboxSession


class Source(Protocol):
    """The runner's half of a source. It may read the forge and the state, and runs none of the repository's code."""

    def take(self, state: Analyzing, base: str) -> Analyzing | Search | Stopped:
        """The run with its issue, or what the sandbox is to look for, or the run's end if no lead awaits work.

        Raises if the lead that the run had is withdrawn.
        """


class Result(NamedTuple):
    """One thing that a tool reports.

    `path` is from the repository's root, or empty. A higher `level` is more severe.
    """

    rule: str
    path: str
    line: int
    message: str
    level: int = 2
    is_suppressed: bool = False
    last_line: int = 0


class Scan(NamedTuple):
    """`helps` explain the rules. `elsewhere` are the results in files that are not the repository's."""

    tool: str
    results: Sequence[Result]
    helps: Mapping[str, str]
    elsewhere: Sequence[Result] = ()


class ScanFailed(Exception):
    """The tool gave no usable report, for the reason in the message."""


class Scanner(Protocol):
    """The sandbox's half of a source that runs a tool."""

    @property
    def folder(self) -> str: ...

    @property
    def named_paths(self) -> Container[str]:
        """The paths that its command may name, from the repository's root."""

    def scan(self, session: SandboxSession, tracked: Container[str]) -> Scan:
        """Raises `ScanFailed`."""


class SourceWriter(Protocol):
    def give_up(self, lead: IssueLead, result: RunResult) -> None:
        """Keep the lead from being taken again, and tell whoever reported it."""


def has_given_up(tracker: IssueTracker, number: int, labelling: str) -> bool:
    comments = tracker.issue_comments(number)
    return any(said.ours and said.body.rstrip().endswith(_marker(labelling)) for said in comments)


def say_given_up(forge: Forge, comment: GivenUp) -> None:
    """Safe to repeat. Says nothing on an issue that has since been closed or labelled again."""
    assert isinstance(forge, IssueTracker) and isinstance(forge, IssueWriter)
    issue = forge.issue(comment.number, comment.label)
    stands = issue and issue.is_open and issue.labelling and issue.labelling.id == comment.labelling
    if stands and not has_given_up(forge, comment.number, comment.labelling):
        forge.comment_on_issue(comment.number, f"{comment.text}\n\n{_marker(comment.labelling)}")


def _marker(labelling: str) -> str:
    return f"<!-- touchstone-gave-up {labelling} -->"
