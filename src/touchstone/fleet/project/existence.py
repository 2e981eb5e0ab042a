"""Asks a new member's forge whether it has the repository."""

from http import HTTPStatus

from touchstone.core.errors import Problem, TouchstoneError, UsageError
from touchstone.fleet.project.member import Member
from touchstone.fleet.sync.upstream import forge_of
from touchstone.forges.common.refusals import Refused


def confirm_exists(member: Member) -> list[Problem]:
    """Raises if the forge has no such repository. Gives a warning if the forge cannot be asked."""
    settings = member.settings.forge
    try:
        forge_of(member).account()
    except TouchstoneError as error:
        if isinstance(error, Refused) and error.status == HTTPStatus.NOT_FOUND:
            message = (
                f"{member.slug} does not exist on {settings.server_url}, or your token may not "
                "see it; correct the name, or give the token access. Nothing was added"
            )
            raise UsageError("member-unknown", message) from None
        return [Problem("member-unchecked", f"could not check that {member.slug} exists: {error}", "warning")]
    return []
