"""Keeps exactly one pull request open for a member whose files have drifted. Every step can be repeated."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

from touchstone.config.files import CommitFiles
from touchstone.core.errors import TouchstoneError
from touchstone.fleet.project.member import FRAGMENT_PATH, Member
from touchstone.fleet.project.shared_files import short_digest
from touchstone.fleet.sync.description import (
    DUPLICATE,
    WITHDRAWN,
    describe,
    mark_of,
    marked,
    proposed_files,
)
from touchstone.fleet.sync.drift import Difference, differences, file_differences
from touchstone.fleet.sync.upstream import PREFIX, TITLE, Branch, Upstream, open_upstream
from touchstone.ports.forge import Forge, NewPullRequest, PullRequest
from touchstone.system.git import TIMEOUT_SECONDS

Outcome = Literal["current", "opened", "updated", "already open", "declined", "closed", "left open"]

_PULL_REQUESTS_SEARCHED = 2000
_WHY_CLOSED = "The default branch now has the fleet's settings, so this is no longer needed."
_OUR_BRANCH = re.compile(re.escape(PREFIX) + "[0-9a-f]{12}")


@dataclass(frozen=True)
class Proposal:
    outcome: Outcome
    url: str | None = None
    differences: Sequence[Difference] = ()
    duplicates: Sequence[str] = ()
    """The addresses of duplicate pull requests that were closed."""


@dataclass(frozen=True)
class _Contents:
    """What the member should be asked to merge."""

    member: Member
    files: dict[str, bytes | None]
    body: str


def propose(member: Member, fleet: str, *, dry_run: bool = False, git_seconds: float = TIMEOUT_SECONDS) -> Proposal:
    """Opens, updates or closes the member's proposal. A dry run gives the same outcome, and writes nothing."""
    with open_upstream(member, git_seconds) as upstream:
        pull, closed = _close_duplicates(upstream, dry_run=dry_run)
        proposal = _reconcile(member, fleet, upstream, pull, dry_run)
        if proposal.outcome == "opened" and not dry_run:
            # If two syncs open one at the same time, the later to finish sees both.
            pull, closed = _close_duplicates(upstream, dry_run=False)
            if pull and pull.url != proposal.url:
                proposal = _reconcile(member, fleet, upstream, pull, dry_run)
        return replace(proposal, duplicates=closed)


def _reconcile(member: Member, fleet: str, upstream: Upstream, pull: PullRequest | None, dry_run: bool) -> Proposal:
    wanted, onboarding = proposed_files(member, upstream.files)
    if not wanted:
        return Proposal(_withdraw(upstream, pull, dry_run), pull.url) if pull else Proposal("current")
    found = differences(upstream.files, upstream.settings) + file_differences(member, upstream.files)
    contents = _Contents(
        member, wanted, marked(describe(fleet, upstream, wanted, onboarding, found), short_digest(member.fragment))
    )
    if pull:
        return Proposal(_update(upstream, pull, contents, dry_run), pull.url, found)
    if declined := _declined(member, upstream.forge):
        return Proposal("declined", declined.url, found)
    return Proposal(*_open(upstream, contents, dry_run), found)


def _declined(member: Member, forge: Forge) -> PullRequest | None:
    """The last proposal, if a person closed it while it held these settings."""
    content = short_digest(member.fragment)
    recent = islice(forge.newest_pull_requests(), _PULL_REQUESTS_SEARCHED)
    pulls = chain(recent, forge.pull_requests_from(PREFIX + content))
    last = next((pull for pull in pulls if mark_of(pull.body) != DUPLICATE and _is_proposal(pull, forge)), None)
    if last is None or last.state != "closed":
        return None
    return last if (mark_of(last.body) or last.branch.removeprefix(PREFIX)) == content else None


def _open(upstream: Upstream, contents: _Contents, dry_run: bool) -> tuple[Outcome, str | None]:
    name, already_open = _unused_branch(contents.member, upstream.forge)
    if already_open:
        return "already open", already_open.url
    branch = Branch.fetch(upstream, name)
    if branch.has_other_work():
        raise branch.taken()
    tree = branch.tree_for(contents.files)
    if dry_run:
        return "opened", None
    if not branch.makes(tree):
        branch.write(tree)
    return "opened", upstream.forge.create_pull_request(NewPullRequest(name, upstream.branch, TITLE, contents.body)).url


def _unused_branch(member: Member, forge: Forge) -> tuple[str, PullRequest | None]:
    """A branch name with no finished pull request, and any open one that another account made from it."""
    digest = hashlib.sha256(member.fragment)
    while True:
        name = PREFIX + digest.hexdigest()[:12]
        earlier = forge.pull_requests_from(name)
        still_open = next((pull for pull in earlier if pull.state == "open"), None)
        if still_open or not earlier:
            return name, still_open
        digest.update(name.encode())


def _update(upstream: Upstream, pull: PullRequest, contents: _Contents, dry_run: bool) -> Outcome:
    branch = Branch.fetch(upstream, pull.branch)
    described = mark_of(pull.body) == short_digest(contents.member.fragment)
    if branch.head and branch.has_other_work():
        if described or CommitFiles(upstream.mirror, branch.head).read(FRAGMENT_PATH) == contents.member.fragment:
            return "already open"
        raise branch.taken()
    committed = branch.makes(tree := branch.tree_for(contents.files))
    if committed and described:
        return "already open"
    if not dry_run:
        if not committed:
            branch.write(tree)
        upstream.forge.edit_pull_request(pull.number, title=pull.title, body=contents.body, draft=pull.draft)
    return "updated"


def _withdraw(upstream: Upstream, pull: PullRequest, dry_run: bool) -> Outcome:
    forge, branch = upstream.forge, Branch.fetch(upstream, pull.branch)
    if branch.has_other_work():
        return "left open"
    if not dry_run:
        # Marked first, so that no interruption can leave it looking like the member's refusal.
        if mark_of(pull.body) != WITHDRAWN:
            forge.edit_pull_request(pull.number, title=pull.title, body=marked(pull.body, WITHDRAWN), draft=pull.draft)
            forge.comment(pull.number, _WHY_CLOSED)
        forge.close_pull_request(pull.number)
        branch.delete()
    return "closed"


def _is_proposal(pull: PullRequest, forge: Forge) -> bool:
    """Whether a sync opened this pull request, under this account or another."""
    if not _OUR_BRANCH.fullmatch(pull.branch):
        return False
    # A fork's branch can have the same name, and `pull_requests_from` leaves forks out.
    return pull.ours or bool(
        mark_of(pull.body) and pull.number in {p.number for p in forge.pull_requests_from(pull.branch)}
    )


def _close_duplicates(upstream: Upstream, *, dry_run: bool) -> tuple[PullRequest | None, tuple[str, ...]]:
    """Closes duplicate proposals, and gives the one that is kept and the addresses of the others.

    It keeps the oldest that a person has committed to, or else the oldest, so that concurrent syncs agree.
    """
    found = (pull for pull in upstream.forge.open_pull_requests() if _is_proposal(pull, upstream.forge))
    pulls = sorted(found, key=lambda pull: pull.number)
    if len(pulls) < 2:
        return next(iter(pulls), None), ()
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
    return kept, tuple(pull.url for pull in spare)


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
