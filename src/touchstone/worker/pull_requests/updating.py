"""Puts a published change on the default branch as it is now, and runs the gates there. No engine is called."""

from dataclasses import replace

from touchstone.config.loop import authors
from touchstone.core.answers import Value
from touchstone.core.errors import Postponed, TouchstoneError, Transient
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.conversation import Note
from touchstone.pipeline.history.lineage import is_ancestor
from touchstone.ports.marker import with_commit
from touchstone.system.changes import Changes
from touchstone.system.mirror import BOT, RefUpdate
from touchstone.worker.pull_requests import recheck
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest
from touchstone.worker.pull_requests.problems import START_AGAIN

MAX_UPDATES = 5


class Updates(Value):
    """The tries at updating one pull request. The last was of `head` on `base`, and `failure` is why it failed."""

    tries: int = 0
    head: str = ""
    base: str = ""
    failure: str | None = None
    verified: str | None = None
    """A commit that someone's update of the branch made, and on which the gates have passed."""


def is_verified(pr: OpenPullRequest) -> bool:
    """Whether this runner verified the branch's last commit, and a review approved the change in it."""
    published = pr.finding.head
    return pr.finding.mergeable_commit == published and pr.pull.head in (published, _saved(pr).verified)


def rebuild(pr: OpenPullRequest) -> str | None:
    """Replace the branch with one commit of the change on the default branch. Returns the problem if that fails."""
    finding, updates = pr.finding, _saved(pr)
    # A marker can be edited to name a person's commit.
    if pr.lineage.author not in (BOT, *authors(pr.store.repository.settings.git)):
        return f"Its commit is someone else's, so Touchstone does not rebuild it; rebase it, or {START_AGAIN}."
    changes = Changes(pr.mirror, pr.base.commit, pr.lineage.on_base[0])
    if not changes.files:
        return f"Its change is already on {pr.base.name}; close it."
    checked = _passed_recheck(pr, changes, "rebuild", may_try=updates.tries < MAX_UPDATES)
    if not isinstance(checked, recheck.Recheck):
        return checked
    base, old, mirror = checked.candidate.base, pr.pull.head, pr.mirror
    if not is_ancestor(mirror, base, pr.base.commit):
        raise Postponed("base-rewritten", f"{pr.base.name} was rewritten again; the next wake starts afresh")
    commit = pr.lineage.copy_with(mirror.tree_with_patch(base, checked.candidate.patch), base)
    try:
        if not mirror.push(pr.forge.remote(), [RefUpdate(f"refs/heads/{pr.pull.branch}", commit, old)]):
            raise Transient("head-changed", f"the branch of {pr.pull.url} has just moved; try again")
    except TouchstoneError as error:
        if error.code != "push-rejected":
            raise
        return _failed(pr, f"Its branch must be rebuilt, but {error}; allow force pushes to it, or {START_AGAIN}.")
    mergeable = commit if finding.mergeable_commit == finding.head and checked.independent else None
    pr.store.ledger.save_finding(
        replace(finding, head=commit, mergeable_commit=mergeable, waiting_for=None, trouble=None)
    )
    pr.record_decision("update")
    # The gates take a while, and a person may have edited the pull request since.
    pull = pr.forge.pull_request(pr.pull.number)
    pr.forge.edit_pull_request(pull.number, title=pull.title, body=with_commit(pull.body, commit), draft=pull.draft)
    text = f"Rebuilt on {base[:12]} with the same change. The gates passed again."
    conversation.say(pr.forge, pull.number, text, Note(did="update", head=commit, answers=finding.head))
    return None


def verify_update(pr: OpenPullRequest) -> str | None:
    """Run the gates after the forge's "Update branch". A new update is checked even when the tries are used up."""
    updates = _saved(pr)
    may_try = updates.head != pr.pull.head or updates.tries < MAX_UPDATES
    checked = _passed_recheck(pr, pr.changes, "update", may_try=may_try)
    if not isinstance(checked, recheck.Recheck):
        return checked
    if not checked.independent:
        return _failed(pr, "Its updated branch could not be verified in a sandbox; merge it yourself.")
    _save(pr, _saved(pr).model_copy(update={"verified": pr.pull.head}))
    return None


def _passed_recheck(pr: OpenPullRequest, changes: Changes, purpose: str, *, may_try: bool) -> recheck.Recheck | str:
    """Run the gates on `changes`. Returns the recheck if they pass, and otherwise the problem."""
    store, updates, head, branch = pr.store, _saved(pr), pr.pull.head, pr.base.name
    name = f"{purpose}:{pr.finding.id}"
    if updates.failure and (updates.head, updates.base) == (head, changes.base):
        return updates.failure
    asked = recheck.take(store.ledger, name, head)
    if asked is None:
        if not may_try:
            fix = (
                START_AGAIN
                if pr.lineage.has_dropped_commits
                else "update its branch on the forge, or merge it yourself"
            )
            return f"It must be brought up to date with {branch}, and has had its {MAX_UPDATES} tries; {fix}."
        # Counted first, so that gates which get the runner killed do not run at every wake.
        _save(pr, Updates(tries=updates.tries + 1, head=head, base=changes.base, verified=updates.verified))
        asked = recheck.recheck_of(pr, changes)
    try:
        checked = recheck.run_or_queue(pr, name, asked)
    except Transient:
        _save(pr, updates)
        raise
    if checked is None:
        raise Postponed("gates-pending", f"the gates will run on {pr.pull.url} at the next wake")
    if checked.refusal:
        fix = "comment `/touchstone revise` for a repair, or close it"
        return _failed(pr, f"On today's {branch}, {checked.refusal.splitlines()[0]}; {fix}.")
    if checked.risk != pr.finding.risk:
        return _failed(pr, f"On today's {branch}, its risk is {checked.risk}; {START_AGAIN}.")
    return checked


def _failed(pr: OpenPullRequest, problem: str) -> str:
    _save(pr, _saved(pr).model_copy(update={"failure": problem}))
    return problem


def _saved(pr: OpenPullRequest) -> Updates:
    return Updates.model_validate_json(pr.store.ledger.fact(f"updates:{pr.pull.number}") or "{}")


def _save(pr: OpenPullRequest, updates: Updates) -> None:
    pr.store.ledger.set_fact(f"updates:{pr.pull.number}", updates.model_dump_json())
