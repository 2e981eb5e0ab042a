"""Keeps a private repository's rule out of every repository that other people can read."""

from touchstone.core.errors import Blocked
from touchstone.core.leads import Assignment
from touchstone.ports.forge import Audience, ForgeReader


def may_use(assignment: Assignment, audience: Audience) -> bool:
    return assignment.private_to is None or audience == Audience("private", assignment.private_to)


def check_may_use(assignment: Assignment | None, forge: ForgeReader) -> None:
    """Goes by the forge's present answer, and asks only about a private rule. The message names nothing of that."""
    if assignment and assignment.private_to is not None and not may_use(assignment, forge.audience()):
        cause = "its rule is only for one owner's private repositories, and this is no longer one of them"
        raise Blocked("rule-private", f"{cause}, so the run ends")
