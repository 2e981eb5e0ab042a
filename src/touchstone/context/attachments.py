"""Puts the output of a loop's attachment commands into the prompt."""

from dataclasses import dataclass

from touchstone.config.schema import Attachment
from touchstone.core import limits, sanitize
from touchstone.core.run_state import Section
from touchstone.ports.sandbox import Command, SandboxSession


@dataclass(frozen=True)
class CommandOutput:
    attachment: Attachment

    def section(self, session: SandboxSession) -> Section:
        done = session.run(Command(self.attachment.command, limits.ATTACHMENT_SECONDS))
        # A linter that finds something exits non-zero, and that is the output worth having.
        ending = (
            "\n(It ran out of time.)" if done.timed_out else f"\n(It ended with exit {done.code}.)" if done.code else ""
        )
        return Section(self.attachment.heading, sanitize.shorten(done.output, limits.ATTACHMENT_CHARACTERS) + ending)
