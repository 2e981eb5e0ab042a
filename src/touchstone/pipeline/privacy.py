"""Keeps a private repository's rule out of every repository that other people can read."""

from touchstone.core.errors import Blocked
from touchstone.core.leads import Assignment
from touchstone.ports.forge import Audience, ForgeReader


def may_use(assignment: Assignment, audience: Audience) -> bool:
    return assignment.private_to is None or audience == Audience("private", assignment.private_to)


def check_may_use(assignment: Assignment | None, forge: ForgeReader) -> None:
    """Raises if the forge now says that a private rule may not be used here. The message does not name the rule."""
    if assignment and assignment.private_to is not None and not may_use(assignment, forge.audience()):
        cause = "its rule is only for one owner's private repositories, and this is no longer one of them"
        raise Blocked("rule-private", f"{cause}, so the run ends")
