"""Runs a loop's attachment commands, whose output joins the prompt."""

from touchstone.config.loop import Loop
from touchstone.core import limits, sanitize
from touchstone.pipeline.workspace import Workbench
from touchstone.ports.sandbox import Command, Role
from touchstone.system.process import Completed


def gather_attachments(loop: Loop, bench: Workbench, base: str) -> list[tuple[str, str]]:
    """Headings and texts. The commands get a copy of their own, so that nothing they write is proposed."""
    if not loop.settings.attachment:
        return []
    with bench.copy(base) as copy, bench.cell(copy, Role.GATE) as cell:
        return [
            (attachment.heading, _text(cell.run(Command(attachment.command, limits.ATTACHMENT_SECONDS))))
            for attachment in loop.settings.attachment
        ]


def _text(done: Completed) -> str:
    # A linter that finds something exits non-zero, and that is the output worth having.
    ending = (
        "\n(It ran out of time.)" if done.timed_out else f"\n(It ended with exit {done.code}.)" if done.code else ""
    )
    return sanitize.shorten(done.output, limits.ATTACHMENT_CHARACTERS) + ending
