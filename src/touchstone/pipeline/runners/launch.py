"""Runs a test gate so that its runner reports."""

from collections.abc import Collection

from touchstone.pipeline.runners import hooks
from touchstone.pipeline.runners.report import Report, Selection
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.system.process import Completed


def run_tests(
    session: SandboxSession, command: Command, tracked: Collection[str], selection: Selection | None = None
) -> tuple[Completed, Report | None]:
    """The report is None for a runner that we do not know. `tracked` are the repository's files; `session` is new."""
    done = session.run(hooks.attach(command, session, selection))
    return done, hooks.read(session, tracked)
