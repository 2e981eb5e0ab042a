"""Where the stages that run untrusted code do so. An executor installs the gates' dependencies when first needed."""

from collections.abc import Sequence
from typing import Protocol

from touchstone.core.candidate import Candidate, Verification
from touchstone.core.run_state import Admission, Analysis, Section


class Executor(Protocol):
    def is_independent(self) -> bool:
        """Whether the agent can in no way affect the gates. Raises if there is no usable sandbox."""

    def check_engine(self) -> None:
        """Raise if the engine could not start, as for a missing key."""

    def context(self, admission: Admission) -> Sequence[Section]:
        """What the loop's context providers have to say about the base."""

    def step(self, admission: Admission, analysis: Analysis, context: Sequence[Section]) -> Analysis:
        """Run the next phase, which calls the engine at most once."""

    def verify(self, admission: Admission, candidate: Candidate) -> Verification: ...
