"""Merges a member's open proposal, if it holds what a sync would propose and nothing on the forge blocks it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from touchstone.config.checks.faults import settle
from touchstone.config.files import CommitFiles
from touchstone.config.locate import CONFIG_NAME
from touchstone.core import sanitize
from touchstone.core.errors import ConfigError, TouchstoneError
from touchstone.core.patches.risk import CI_DEFINITIONS
from touchstone.core.paths import protects
from touchstone.fleet.project.member import FRAGMENT_PATH, Member, resolve_member
from touchstone.fleet.project.shared_files import short_digest
from touchstone.fleet.sync.description import mark_of, proposed_files
from touchstone.fleet.sync.drift import changes
from touchstone.fleet.sync.edited import conflict_advice, plan_addition
from touchstone.fleet.sync.propose import declined, open_proposal
from touchstone.fleet.sync.upstream import Branch, Upstream, open_upstream
from touchstone.pipeline.history.conversation import change_requests
from touchstone.ports.forge import Behind, Check, PullRequest
from touchstone.worker.pull_requests.merge_policy import strategy_for, unfinished_checks

_OUTDATED = "it does not hold what the project file asks for now; run `touchstone sync --pr --merge`"
_CHECKS_START_SECONDS, _POLL_SECONDS = 20, 2
_REASON_CHARACTERS = 500
_NAMED = 5


@dataclass(frozen=True)
class Merging:
    outcome: Literal["merged", "blocked", "current", "declined", "left open"]
    url: str | None = None
    blockers: Sequence[str] = ()
    edited: Sequence[str] = ()
    """The files that maintainers' commits changed."""


def merge(member: Member, *, dry_run: bool = False) -> Merging:
    """A dry run writes nothing, and so cannot learn of the rules that the forge applies only to a real merge."""
    with open_upstream(member) as upstream:
        pull, (wanted, _) = open_proposal(upstream), proposed_files(member, upstream.files)
        if not wanted:
            return Merging("left open", pull.url) if pull else Merging("current")
        if pull is None:
            if refusal := declined(member, upstream.forge):
                return Merging("declined", refusal.url)
            return Merging("blocked", blockers=["it has no pull request; run `touchstone sync --pr --merge`"])
        branch = Branch.fetch(upstream, pull.branch)
        if branch.has_other_work():
            blockers, edited = _edited_content_blockers(member, branch, pull), sorted(branch.edited_paths())
        else:
            blockers, edited = [] if branch.makes(branch.tree_for(wanted)) else [_OUTDATED], []
        blockers += _forge_blockers(branch, pull) if branch.head else ()
        if not blockers and not dry_run:
            blockers = _merge(member, branch, pull, wanted)
        reasons = [sanitize.gist(reason, _REASON_CHARACTERS) for reason in blockers]
        return Merging("blocked" if blockers else "merged", pull.url, reasons, edited)


def _edited_content_blockers(member: Member, branch: Branch, pull: PullRequest) -> list[str]:
    """Why merging a person's commits would not leave the member with the fleet's settings, in files that load."""
    tree, conflicts = branch.merged()
    if theirs := sorted(branch.edited_paths().intersection(conflicts)):
        return [conflict_advice(theirs, branch.upstream.branch)]
    if conflicts or mark_of(pull.body) != short_digest(member.fragment):
        return [_OUTDATED]
    files = CommitFiles(branch.upstream.mirror, tree)
    try:
        settle(resolve_member(member.layers, member.delivery, files).faults)
        undone = sorted(changes(member, files))
    except TouchstoneError as error:
        if not isinstance(error, ConfigError) and error.code != "extends-elsewhere":
            raise
        return [f"with a maintainer's commit, the settings do not load: {error}"]
    if undone:
        fix = f"undo that on its branch; a repository's own settings go in {CONFIG_NAME}, which extends {FRAGMENT_PATH}"
        return [f"a maintainer has changed what sync wrote in {sanitize.first_few(undone, _NAMED)}; {fix}"]
    return []


def _forge_blockers(branch: Branch, pull: PullRequest) -> Iterator[str]:
    upstream, forge, head = branch.upstream, branch.upstream.forge, str(branch.head)
    if pull.base != upstream.branch:
        yield f"it would merge into {pull.base}; change its base to {upstream.branch}"
    if pull.draft:
        yield "it is a draft; mark it ready"
    for request in change_requests(forge.comments(pull.number)):
        yield f"{request.author} has asked for changes"
    checks = _checks(upstream, head)
    required = [(name, forge.required_check_state(name, head)) for name in upstream.settings.forge.required_workflows]
    # Gitea queues a check for every workflow even with no runner. If it is required, the forge refuses the merge.
    yield from unfinished_checks([*required, *((check.name, check.state) for check in checks if not check.queued)])


def _checks(upstream: Upstream, head: str) -> list[Check]:
    """The commit's checks. For a new commit it waits a few seconds, as CI does not report them at once."""
    if (checks := upstream.forge.checks(head)) or not upstream.settings.forge.spec.hosted:
        return checks
    age = time.time() - int(upstream.mirror.git.text("log", "-1", "--format=%ct", head))
    deadline = time.monotonic() + _CHECKS_START_SECONDS - max(age, 0)
    if time.monotonic() < deadline and _has_ci(upstream):
        while not checks and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            checks = upstream.forge.checks(head)
    return checks


def _has_ci(upstream: Upstream) -> bool:
    defined = any(protects(CI_DEFINITIONS, path) for path in upstream.mirror.files(upstream.commit))
    return defined or bool(upstream.forge.checks(upstream.commit))


def _merge(member: Member, branch: Branch, pull: PullRequest, wanted: dict[str, bytes | None]) -> list[str]:
    """Asks the forge to merge exactly the commit that was checked. Gives the reasons if it does not."""
    upstream, head, edited = branch.upstream, str(branch.head), branch.has_other_work()
    allowed = upstream.forge.merge_rules(upstream.branch).strategies
    # A squash would drop people's commits from the history.
    strategy = strategy_for("merge" if edited and "merge" in allowed else None, allowed)
    if strategy == "fast-forward" and branch.is_behind():
        return [_catch_up(member, branch, wanted)]
    try:
        upstream.forge.merge(pull.number, head, strategy, "" if edited else upstream.mirror.message(head))
    except TouchstoneError as error:
        if isinstance(error, Behind) and branch.is_behind():
            return [_catch_up(member, branch, wanted)]
        if error.code != "merge-refused":
            raise
        return [f"the forge refused: {error}"]
    if not edited or strategy == "merge":
        # It is merged, and a branch that is left does no harm.
        with suppress(TouchstoneError):
            branch.delete()
    return []


def _catch_up(member: Member, branch: Branch, wanted: dict[str, bytes | None]) -> str:
    if not branch.has_other_work():
        branch.write(branch.tree_for(wanted))
    elif tree := plan_addition(member, branch, wanted, outdated=False, catch_up=True).tree:
        branch.add(tree, merging=True)
    return f"it had to be brought up to date with {branch.upstream.branch}, so its checks start again"
