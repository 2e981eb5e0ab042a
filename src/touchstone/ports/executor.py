"""Where the stages that run untrusted code do so. An executor installs the gates' dependencies when first needed."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol, Self

from pydantic import Field

from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.errors import Blocked, Postponed, TouchstoneError, Transient
from touchstone.core.leads import Found
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.core.slots import LONGEST_HOLD

_MESSAGE_CHARACTERS = 20_000
Word = Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")]
_KINDS: dict[str, type[TouchstoneError]] = {
    "postponed": Postponed,
    "blocked": Blocked,
    "transient": Transient,
    "failed": TouchstoneError,
}


class Executor(Protocol):
    def is_independent(self) -> bool:
        """Whether the agent can in no way affect the gates. Raises if there is no usable sandbox."""

    def check_engine(self) -> None:
        """Raise if the engine could not start, as for a missing key."""

    def context(self, admission: Admission) -> Sequence[Section]:
        """What the loop's context providers have to say about the base."""

    def find_leads(self, admission: Admission) -> Found:
        """Look for what `admission.search` asks, with no engine."""

    def step(self, admission: Admission, analysis: Analysis, context: Sequence[Section]) -> Analysis:
        """Run the next phase, which calls the engine at most once."""

    def verify(self, admission: Admission, candidate: Candidate) -> Verification: ...


class Failure(Value):
    """An error as JSON, to be raised again in another process: over SSH, or in a later step on GitHub Actions."""

    kind: Literal["postponed", "blocked", "transient", "failed"]
    code: Word
    cause: Word | None = None
    message: str
    retry_after: Annotated[float, Field(ge=0)] = 0

    @classmethod
    def of(cls, error: TouchstoneError) -> Self:
        kind = next(name for name, kind in _KINDS.items() if isinstance(error, kind))
        wait = max(error.retry_after, 0) if isinstance(error, Transient) else 0
        fields = {"code": error.code, "cause": error.cause, "message": str(error)}
        return cls.model_validate({"kind": kind, **fields, "retry_after": wait})

    def error(self, prefix: str = "") -> TouchstoneError:
        error = _KINDS[self.kind](self.code, prefix + sanitize.shorten(self.message, _MESSAGE_CHARACTERS))
        if isinstance(error, Transient):
            error.retry_after = min(self.retry_after, LONGEST_HOLD.total_seconds())
        return error.caused_by(self.cause or self.code)
