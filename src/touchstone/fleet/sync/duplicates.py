"""Leaves a member with one open proposal, although a forge may accept two that arrive together."""

import re
from typing import NamedTuple

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.sync.branch import PREFIX, Branch
from touchstone.fleet.sync.description import DUPLICATE, mark_of, marked
from touchstone.fleet.sync.upstream import Upstream
from touchstone.ports.forge import Forge, PullRequest

_OUR_BRANCH = re.compile(re.escape(PREFIX) + "[0-9a-f]{12}")


class Sole(NamedTuple):
    pull: PullRequest | None
    closed: tuple[str, ...] = ()
    """The addresses of its duplicates."""


def is_proposal(pull: PullRequest, forge: Forge) -> bool:
    """Ours, or that of another operator's account, or of ours before it was replaced."""
    if not _OUR_BRANCH.fullmatch(pull.branch):
        return False
    # A fork's branch can have the same name, and the second question leaves forks out.
    return pull.ours or bool(
        mark_of(pull.body) and pull.number in {p.number for p in forge.pull_requests_from(pull.branch)}
    )


def keep_one(upstream: Upstream, *, dry_run: bool) -> Sole:
    """Keeps the oldest that a person has committed to, or else the oldest, so that all who run this agree."""
    found = (pull for pull in upstream.forge.open_pull_requests() if is_proposal(pull, upstream.forge))
    pulls = sorted(found, key=lambda pull: pull.number)
    if len(pulls) < 2:
        return Sole(next(iter(pulls), None))
    branches = {name: Branch.fetch(upstream, name) for name in {pull.branch for pull in pulls}}
    edited = {name for name, branch in branches.items() if branch.has_other_work()}
    kept = min(pulls, key=lambda pull: (pull.branch not in edited, pull.number))
    # A person's commits always keep an open pull request.
    oldest = {pull.branch: pull for pull in reversed(pulls)}
    spare = [pull for pull in pulls if pull is not kept and not (pull.branch in edited and pull is oldest[pull.branch])]
    if not dry_run:
        for pull in spare:
            _close(upstream.forge, pull, kept)
        for name in branches.keys() - edited - {kept.branch}:
            branches[name].delete()
    return Sole(kept, tuple(pull.url for pull in spare))


def _close(forge: Forge, pull: PullRequest, kept: PullRequest) -> None:
    try:
        # Marked first, so that no interruption can leave it looking like the member's refusal.
        if mark_of(pull.body) != DUPLICATE:
            body = marked(f"Closed as a duplicate of #{kept.number}.\n\n{pull.body}", DUPLICATE)
            forge.edit_pull_request(pull.number, title=pull.title, body=body, draft=pull.draft)
        forge.close_pull_request(pull.number)
    except TouchstoneError:
        # The other sync may be closing it at this moment.
        now = forge.pull_request(pull.number)
        if mark_of(now.body) != DUPLICATE:
            raise
        forge.close_pull_request(pull.number)
