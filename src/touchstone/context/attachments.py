"""Runs a loop's attachment commands, whose output joins the prompt."""

from touchstone.config.loop import Loop
from touchstone.core import limits, sanitize
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.sandbox import Command, Role
from touchstone.system.process import Completed


def gather_attachments(loop: Loop, workspace: Workspace, base: str) -> list[tuple[str, str]]:
    """Headings and texts. The commands get a copy of their own, so that nothing they write is proposed."""
    if not loop.settings.attachment:
        return []
    with workspace.copy(base) as copy, workspace.session(copy, Role.GATE) as session:
        return [
            (attachment.heading, _text(session.run(Command(attachment.command, limits.ATTACHMENT_SECONDS))))
            for attachment in loop.settings.attachment
        ]


def _text(done: Completed) -> str:
    # A linter that finds something exits non-zero, and that is the output worth having.
    ending = (
        "\n(It ran out of time.)" if done.timed_out else f"\n(It ended with exit {done.code}.)" if done.code else ""
    )
    return sanitize.shorten(done.output, limits.ATTACHMENT_CHARACTERS) + ending
