"""What Touchstone asks of an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from touchstone.core.answers import Finding, NothingFound, Verdict
from touchstone.core.usage import Usage
from touchstone.ports.sandbox import SandboxSession


class ToolResult(NamedTuple):
    """`call` is a command, or the path of a file that was opened. `output` is what the model was shown for it."""

    call: str
    output: str


@dataclass
class Record:
    """What the engine used and printed. It is filled in even when the call fails."""

    usage: Usage = field(default_factory=Usage)
    transcript: str = ""
    shown: Sequence[ToolResult] | None = None
    """None for an engine that keeps no record of its tools."""
    read: Sequence[str] | None = None
    """The files that the answer names as read. They count only when `shown` is None."""
    has_answered: bool = False
    """False for a fixer, which changes files and gives no answer."""
    noticed: Sequence[str] = ()
    summary: str = ""
    """The summary of an audit that changed nothing."""
    was_rejected: bool = False
    """The endpoint rejected the last request, and not for its length."""


class Engine(Protocol):
    """Failures raise `TouchstoneError`, or `Transient` if trying again later may help."""

    @property
    def can_review(self) -> bool: ...

    def audit(self, prompt: str, session: SandboxSession, record: Record) -> Finding | NothingFound | None:
        """Lets the engine change `session.repo`, and returns its finding. Only a command engine may return None."""

    def compose(self, prompt: str, schema: Mapping[str, object], session: SandboxSession, record: Record) -> bytes:
        """Asks for an answer in the form of `schema`, and returns it unvalidated."""

    def review(self, prompt: str, session: SandboxSession, record: Record) -> Verdict: ...
