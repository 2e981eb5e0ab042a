"""What adds to an agent's prompt."""

from typing import Protocol

from touchstone.core.run_state import Section
from touchstone.ports.sandbox import SandboxSession


class ContextProvider(Protocol):
    def section(self, session: SandboxSession) -> Section:
        """A section of bounded length.

        `session` is in a throwaway copy of the base, so nothing written there is proposed.
        """
