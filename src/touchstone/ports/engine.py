"""What Touchstone asks of an engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from touchstone.core.answers import Finding, NothingFound, Verdict
from touchstone.core.usage import Usage
from touchstone.ports.sandbox import Cell


@dataclass
class Record:
    """What the engine used and printed. It is filled in even when the call fails."""

    usage: Usage = field(default_factory=Usage)
    transcript: str = ""


class Engine(Protocol):
    """Failures are raised as `TouchstoneError`; those that waiting may cure, as `Transient`."""

    @property
    def can_review(self) -> bool: ...

    def audit(self, prompt: str, cell: Cell, record: Record) -> Finding | NothingFound | None:
        """Let the engine change `cell.repo`. Only a command may give no answer."""

    def compose(self, prompt: str, schema: Mapping[str, object], cell: Cell, record: Record) -> bytes:
        """An answer of any other form, unchecked."""

    def review(self, prompt: str, cell: Cell, record: Record) -> Verdict: ...
