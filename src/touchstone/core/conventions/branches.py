"""The names of our branches. A name shows by itself that it is ours, whichever prefix was set when it was made."""

import re

DEFAULT_PREFIX = "touchstone/"
_FIX = re.compile(r"touchstone-[0-9a-f]{12}(?:-\d+)?$")
_FLEET = re.compile(r"(?:^touchstone/|touchstone-)fleet-([0-9a-f]{12})$")
_BRIEF = re.compile(r"(?:^touchstone/|touchstone-)brief-[0-9a-f]{12}$")
LEASE_BRANCH = re.compile(r"(?:^touchstone/|touchstone-)lease$")


def fix_branch(prefix: str, finding: str) -> str:
    return f"{prefix}fix-{finding}" if prefix == DEFAULT_PREFIX else f"{prefix}touchstone-{finding}"


def own_branch(prefix: str, name: str) -> str:
    """Any other branch of ours, such as `fleet-<digest>`."""
    return f"{prefix}{name}" if prefix == DEFAULT_PREFIX else f"{prefix}touchstone-{name}"


def is_branch_of(branch: str, finding: str) -> bool:
    return bool(re.search(rf"(?:^touchstone/fix-|touchstone-){re.escape(finding)}(?:-\d+)?$", branch))


def fleet_digest_in(branch: str) -> str | None:
    return found[1] if (found := _FLEET.search(branch)) else None


def is_brief_branch(branch: str) -> bool:
    return bool(_BRIEF.search(branch))


def is_our_branch(branch: str) -> bool:
    """People share a prefix such as `fix/`, and we may have a person's token, so that prefix proves nothing."""
    is_named = _FIX.search(branch) or fleet_digest_in(branch) or is_brief_branch(branch)
    return branch.startswith(DEFAULT_PREFIX) or bool(is_named)
