"""Checks that the forge can take branches with our prefix."""

from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import BRANCH_PREFIX
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror


def check_branch_prefix(mirror: Mirror, remote: Remote) -> None:
    """Git cannot hold both a branch `a` and a branch `a/b`."""
    name = BRANCH_PREFIX.rstrip("/")
    if mirror.remote_commit(remote, f"refs/heads/{name}"):
        cause = f'{remote.url} has a branch named "{name}", so git can make no branch named "{BRANCH_PREFIX}..."'
        raise TouchstoneError("branch-in-the-way", f"{cause}; rename or delete that branch")
