"""Proposes a member's files as a pull request. Every step can be repeated, and no branch is overwritten."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from typing import Literal

from touchstone.config.files import CommitFiles
from touchstone.config.locate import CONFIG_NAME
from touchstone.core import inert
from touchstone.core.errors import TouchstoneError
from touchstone.fleet.fragment import FRAGMENT_PATH
from touchstone.fleet.member import Member, own_document
from touchstone.fleet.onboard import Onboarding, proposed_files
from touchstone.fleet.upstream import Upstream, open_upstream, scratch_mirror
from touchstone.forges.base import BRANCH_PREFIX, Forge, NewPullRequest, PullRequest
from touchstone.stacks.generated import GENERATED_PATH
from touchstone.system.mirror import RefUpdate
from touchstone.system.templates import render

_TITLE = "Sync Touchstone's fleet settings"
_GATE_CHARACTERS = 15_000


@dataclass(frozen=True)
class Proposal:
    outcome: Literal["current", "opened", "already open", "declined"]
    url: str | None = None


def propose(member: Member, fleet: str) -> Proposal:
    with open_upstream(member) as upstream:
        wanted, onboarding = proposed_files(member, upstream.files)
        if not wanted:
            return Proposal("current")
        branch, earlier = _branch_for(member, upstream.forge)
        if earlier:
            return Proposal("already open" if earlier.state == "open" else "declined", earlier.url)
        if not _push(upstream, branch, wanted) and not _holds_only_our_change(member, upstream, branch):
            message = f'the branch "{branch}" holds other changes and was left alone; merge or delete it'
            raise TouchstoneError("branch-taken", message)
        new = NewPullRequest(branch, upstream.branch, _TITLE, _body(fleet, upstream, wanted, onboarding))
        return Proposal("opened", upstream.forge.create_pull_request(new).url)


def _branch_for(member: Member, forge: Forge) -> tuple[str, PullRequest | None]:
    """The branch for this content, and our pull request from it if one is open or was declined."""
    digest = hashlib.sha256(member.fragment)
    while True:
        branch = f"{BRANCH_PREFIX}fleet-{digest.hexdigest()[:12]}"
        earlier = forge.pull_requests_from(branch)
        ours = [pull for pull in earlier if pull.ours]
        still_open = next((pull for pull in ours if pull.state == "open"), None)
        if still_open or not any(pull.state == "merged" for pull in earlier):
            return branch, still_open or next(iter(ours), None)
        # This content was merged once and has drifted since, so its branch is spent.
        digest.update(branch.encode())


def _push(upstream: Upstream, branch: str, wanted: Mapping[str, bytes]) -> bool:
    """False when the branch exists already."""
    mirror = upstream.mirror
    tree = mirror.tree_with_files(upstream.commit, wanted)
    message = f"{_TITLE}\n\nWritten by `touchstone sync` from the fleet's project file.\n"
    commit = mirror.commit(tree, upstream.commit, message, datetime.now(UTC))
    return mirror.push(upstream.forge.remote(), [RefUpdate(f"refs/heads/{branch}", commit)])


def _holds_only_our_change(member: Member, upstream: Upstream, branch: str) -> bool:
    """Whether the branch is what an interrupted sync left. The base may have moved, so this needs history."""
    remote = upstream.forge.remote()
    with scratch_mirror() as mirror:
        base, head = mirror.fetch_branch(remote, upstream.branch), mirror.fetch_branch(remote, branch)
        fork = mirror.git.optional("merge-base", base, head)
        if fork is None or fork == head:
            return False
        expected = mirror.tree_with_files(fork, proposed_files(member, CommitFiles(mirror, fork))[0])
        return mirror.tree_of(head) == expected


def _body(fleet: str, upstream: Upstream, wanted: Mapping[str, bytes], onboarding: Onboarding | None) -> str:
    own = own_document(upstream.files)
    return render(
        "fleet-pull-request.md.j2",
        fleet=inert.line(fleet, 100),
        settings=upstream.settings,
        fragment=FRAGMENT_PATH,
        config=CONFIG_NAME,
        wanted=wanted,
        has_config=own is not None,
        gains_extends=own is not None and "extends" not in own.data,
        generated=GENERATED_PATH,
        onboarding=onboarding,
        gate_lines=_fitting(onboarding.gate_lines if onboarding else []),
    )


def _fitting(texts: list[str]) -> list[str]:
    totals = accumulate(map(len, texts))
    return [text for text, total in zip(texts, totals, strict=True) if total <= _GATE_CHARACTERS]
