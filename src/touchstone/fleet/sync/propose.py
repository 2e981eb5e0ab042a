"""Keeps exactly one pull request open for a member whose files have drifted. Every step can be repeated."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

from touchstone.config.files import CommitFiles
from touchstone.config.locate import CONFIG_NAME
from touchstone.core.conventions.branches import DEFAULT_PREFIX, fleet_digest_in, own_branch
from touchstone.core.errors import ConfigError, TouchstoneError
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
from touchstone.fleet.sync.edited import conflict_advice, plan_addition
from touchstone.fleet.sync.upstream import Branch, Upstream, open_upstream
from touchstone.pipeline.conventions.people import add_labels_and_people
from touchstone.pipeline.conventions.template import find_template, with_answers, with_template
from touchstone.ports.forge import Forge, NewPullRequest, PullRequest
from touchstone.system.git import TIMEOUT_SECONDS

Outcome = Literal["current", "opened", "updated", "already open", "declined", "closed", "left open"]

_PULL_REQUESTS_SEARCHED = 2000
_WHY_CLOSED = "The default branch now has the fleet's settings, so this is no longer needed."
_EDIT_REPLACED = (
    f"The fleet's settings have changed, so `{FRAGMENT_PATH}` was written again, without the edit that was made to it "
    f"here. That edit is still in this branch's history. To keep it, put it in `{CONFIG_NAME}`."
)


@dataclass(frozen=True)
class Proposal:
    outcome: Outcome
    url: str | None = None
    differences: Sequence[Difference] = ()
    duplicates: Sequence[str] = ()
    """The addresses of duplicate pull requests that were closed."""
    note: str | None = None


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
    body, rules = describe(fleet, member, upstream, wanted, onboarding, found), upstream.forge.description_rules()
    if upstream.settings.forge.pull_request_template:
        body = with_template(body, find_template(upstream.mirror, upstream.commit, rules), rules.longest)
    body = with_answers(body, pull.body if pull else "", rules.longest)
    contents = _Contents(member, wanted, marked(body, short_digest(member.fragment)))
    if pull:
        outcome, note = _update(upstream, pull, contents, dry_run)
        return Proposal(outcome, pull.url, found, note=note)
    if refusal := declined(member, upstream.forge):
        return Proposal("declined", refusal.url, found)
    return Proposal(*_open(upstream, contents, dry_run), found)


def open_proposal(upstream: Upstream) -> PullRequest | None:
    return _close_duplicates(upstream, dry_run=True)[0]


def declined(member: Member, forge: Forge) -> PullRequest | None:
    """The last proposal, if a person closed it while it held these settings."""
    content = short_digest(member.fragment)
    recent = islice(forge.newest_pull_requests(), _PULL_REQUESTS_SEARCHED)
    names = (own_branch(prefix, f"fleet-{content}") for prefix in {member.settings.git.branch_prefix, DEFAULT_PREFIX})
    pulls = chain(recent, chain.from_iterable(map(forge.pull_requests_from, names)))
    last = next((pull for pull in pulls if mark_of(pull.body) != DUPLICATE and _is_proposal(pull, forge)), None)
    if last is None or last.state != "closed":
        return None
    return last if (mark_of(last.body) or fleet_digest_in(last.branch)) == content else None


def _open(upstream: Upstream, contents: _Contents, dry_run: bool) -> tuple[Outcome, str | None]:
    branch = _unused_branch(contents.member, upstream)
    if isinstance(branch, PullRequest):
        return "already open", branch.url
    tree = branch.tree_for(contents.files)
    if dry_run:
        return "opened", None
    if not branch.makes(tree):
        branch.write(tree)
    new = NewPullRequest(branch.name, upstream.branch, upstream.title, contents.body)
    pull = upstream.forge.create_pull_request(new)
    add_labels_and_people(upstream.forge, pull, upstream.settings.forge)
    return "opened", pull.url


def _unused_branch(member: Member, upstream: Upstream) -> Branch | PullRequest:
    """A branch with no finished pull request and no person's commit, or the open pull request of another account."""
    digest = hashlib.sha256(member.fragment)
    while True:
        name = upstream.branch_for(digest.hexdigest()[:12])
        earlier = upstream.forge.pull_requests_from(name)
        if still_open := next((pull for pull in earlier if pull.state == "open"), None):
            return still_open
        if not earlier and not (branch := Branch.fetch(upstream, name)).has_other_work():
            return branch
        digest.update(name.encode())


def _update(upstream: Upstream, pull: PullRequest, contents: _Contents, dry_run: bool) -> tuple[Outcome, str | None]:
    branch, note = Branch.fetch(upstream, pull.branch), None
    described = mark_of(pull.body) == short_digest(contents.member.fragment)
    if branch.has_other_work():
        try:
            committed, note = _add_to_edited(branch, pull, contents, outdated=not described, dry_run=dry_run)
        except ConfigError as error:
            return "already open", f"it cannot be updated until a maintainer's commit on it is corrected: {error}"
    elif not (committed := branch.makes(tree := branch.tree_for(contents.files))) and not dry_run:
        branch.write(tree)
    if committed and described:
        return "already open", note
    if not dry_run:
        upstream.forge.edit_pull_request(pull.number, title=pull.title, body=contents.body, draft=pull.draft)
    return "updated", note


def _add_to_edited(
    branch: Branch, pull: PullRequest, contents: _Contents, *, outdated: bool, dry_run: bool
) -> tuple[bool, str]:
    """Whether the branch was complete already, and a note on what became of the person's commits."""
    upstream = branch.upstream
    addition = plan_addition(contents.member, branch, contents.files, outdated=outdated)
    held = CommitFiles(upstream.mirror, str(branch.head)).read(FRAGMENT_PATH) or b""
    written_by_us = held == contents.member.fragment or short_digest(held) == mark_of(pull.body)
    replaces_edit = outdated and FRAGMENT_PATH in addition.edited and not written_by_us
    if addition.tree and not dry_run:
        if replaces_edit:
            upstream.forge.comment(pull.number, _EDIT_REPLACED)
        branch.add(addition.tree, merging=addition.merging)
    note = "a maintainer's commits on it are kept"
    if addition.conflicts:
        note = conflict_advice(addition.conflicts, upstream.branch)
    elif replaces_edit:
        note += f", but their edit of {FRAGMENT_PATH} is replaced; it belongs in {CONFIG_NAME}"
    return addition.tree is None, note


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
    if fleet_digest_in(pull.branch) is None:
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
    # A branch with a person's commits always keeps one open pull request.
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
            body = marked(f"Closed as a duplicate of {kept.url}.\n\n{pull.body}", DUPLICATE)
            forge.edit_pull_request(pull.number, title=pull.title, body=body, draft=pull.draft)
        forge.close_pull_request(pull.number)
    except TouchstoneError:
        # The other sync may be closing it at this moment.
        now = forge.pull_request(pull.number)
        if mark_of(now.body) != DUPLICATE:
            raise
        forge.close_pull_request(pull.number)
