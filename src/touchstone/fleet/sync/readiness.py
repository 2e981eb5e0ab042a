"""What must still happen before every member has the project file's settings."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from touchstone.core.errors import TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import first_few
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.fleet.sync.drift import standing

if TYPE_CHECKING:
    from touchstone.fleet.sync import propose
else:
    propose = LazyModule("touchstone.fleet.sync.propose")

# Rendering a file should not take long, and each member that is looked up costs a fetch.
_MOST_ASKED = 10
_GIT_SECONDS = 10
_NAMED = 3
_PROPOSE = "Propose the settings of {} with `touchstone sync --pr`, and merge them with `touchstone sync --merge`."


def settings_steps(project: Project) -> list[str]:
    """The steps that remain. The forge is read only for members that have no current checkout."""
    unconfirmed = [
        member for member in project.members if not member.files or standing(member, member.files) != "current"
    ]
    if len(unconfirmed) > _MOST_ASKED:
        return list(_without_forge(unconfirmed, f"this command asks the forge about at most {_MOST_ASKED} members"))
    return list(_from_forge(project.name, unconfirmed)) or ["Every member has the project file's settings."]


def _from_forge(fleet: str, members: Sequence[Member]) -> Iterator[str]:
    wanted = []
    for index, member in enumerate(members):
        try:
            proposal = propose.propose(member, fleet, dry_run=True, git_seconds=_GIT_SECONDS)
        except (TouchstoneError, OSError) as error:
            # The rest would probably fail too, each after the same wait.
            yield from _without_forge(members[index:], f"{member.slug}: {error}")
            break
        if proposal.outcome in ("opened", "updated"):
            wanted.append(member.slug)
        elif proposal.outcome == "already open":
            yield f"Merge the settings of {member.slug}, there or with `touchstone sync --merge`: {proposal.url}"
        elif proposal.outcome == "declined":
            yield f"The settings of {member.slug} were declined; reopen and merge {proposal.url}, or change them."
    if wanted:
        yield _PROPOSE.format(first_few(wanted, _NAMED))


def _without_forge(members: Sequence[Member], why: str) -> Iterator[str]:
    if behind := [member.slug for member in members if member.files]:
        yield _PROPOSE.format(first_few(behind, _NAMED))
        yield "If they are merged already, run `git pull` in each checkout."
    if unknown := [member.slug for member in members if not member.files]:
        yield f"The settings of {first_few(unknown, _NAMED)} were not checked ({why})."
        yield "`touchstone sync --check` shows who lacks them, and `touchstone sync --pr --merge` sends them."
