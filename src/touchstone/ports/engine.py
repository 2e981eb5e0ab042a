"""What Touchstone asks of an engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from touchstone.core.answers import Finding, NothingFound, Verdict
from touchstone.core.usage import Usage
from touchstone.ports.sandbox import SandboxSession


@dataclass
class Record:
    """What the engine used and printed. It is filled in even when the call fails."""

    usage: Usage = field(default_factory=Usage)
    transcript: str = ""


class Engine(Protocol):
    """Failures are raised as `TouchstoneError`; those that waiting may cure, as `Transient`."""

    @property
    def can_review(self) -> bool: ...

    def audit(self, prompt: str, session: SandboxSession, record: Record) -> Finding | NothingFound | None:
        """Let the engine change `session.repo`. Only a command may give no answer."""

    def compose(self, prompt: str, schema: Mapping[str, object], session: SandboxSession, record: Record) -> bytes:
        """An answer of any other form, unchecked."""

    def review(self, prompt: str, session: SandboxSession, record: Record) -> Verdict: ...
