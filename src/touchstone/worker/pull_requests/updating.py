"""Puts a published change on the default branch as it is now, and runs the gates there. No engine is called."""

from dataclasses import replace

from touchstone.config.loop import authors
from touchstone.core.answers import Value
from touchstone.core.errors import Postponed, TouchstoneError, Transient
from touchstone.core.events import Decided
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.conversation import Note
from touchstone.pipeline.history.lineage import is_ancestor
from touchstone.ports.marker import with_commit
from touchstone.system.changes import Changes
from touchstone.system.mirror import BOT, RefUpdate
from touchstone.worker.pull_requests import recheck
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest
from touchstone.worker.pull_requests.problems import START_AGAIN

MOST_UPDATES = 5


class Updates(Value):
    """Of one pull request. The last try was of `head` on `base`, and `failure` is why it came to nothing."""

    tries: int = 0
    head: str = ""
    base: str = ""
    failure: str | None = None
    verified: str | None = None
    """A commit that someone's update of the branch made, and on which the gates have passed."""


def is_cleared(case: OpenPullRequest) -> bool:
    """Whether this runner verified the branch's last commit, and a review approved the change in it."""
    return case.finding.mergeable_commit == case.finding.head and case.pull.head in (
        case.finding.head,
        _saved(case).verified,
    )


def rebuild(case: OpenPullRequest) -> str | None:
    """Replace the branch with the change alone on the default branch. Gives the trouble, if that cannot be done."""
    site, finding, updates = case.site, case.finding, _saved(case)
    # A marker can be edited to name a person's commit.
    if case.lineage.author not in (BOT, *authors(site.store.repository.settings.git)):
        return f"Its commit is someone else's, so Touchstone does not rebuild it; rebase it, or {START_AGAIN}."
    changes = Changes(site.mirror, site.base, case.lineage.on_base[0])
    if not changes.files:
        return f"Its change is already on {site.base_branch}; close it."
    checked = _checked(case, changes, "rebuild", may_try=updates.tries < MOST_UPDATES)
    if not isinstance(checked, recheck.Recheck):
        return checked
    base, old, mirror = checked.candidate.base, case.pull.head, site.mirror
    if not is_ancestor(mirror, base, site.base):
        raise Postponed("base-rewritten", f"{site.base_branch} was rewritten again; the next wake starts afresh")
    commit = case.lineage.copy_with(mirror.tree_with_patch(base, checked.candidate.patch), base)
    try:
        if not mirror.push(site.forge.remote(), [RefUpdate(f"refs/heads/{case.pull.branch}", commit, old)]):
            raise Transient("head-changed", f"the branch of {case.pull.url} has just moved; try again")
    except TouchstoneError as error:
        if error.code != "push-rejected":
            raise
        return _failed(case, f"Its branch must be rebuilt, but {error}; allow force pushes to it, or {START_AGAIN}.")
    cleared = commit if finding.mergeable_commit == finding.head and checked.independent else None
    site.store.ledger.save_finding(
        replace(finding, head=commit, mergeable_commit=cleared, waiting_for=None, trouble=None)
    )
    site.store.ledger.append(Decided(finding.loop, finding.id, "update"))
    # The gates take a while, and a person may have edited the pull request since.
    pull = site.forge.pull_request(case.pull.number)
    site.forge.edit_pull_request(pull.number, title=pull.title, body=with_commit(pull.body, commit), draft=pull.draft)
    words = f"Rebuilt on {base[:12]} with the same change. The gates passed again."
    conversation.say(site.forge, pull.number, words, Note(did="update", head=commit, answers=finding.head))
    return None


def verify_update(case: OpenPullRequest) -> str | None:
    """After the forge's "Update branch". Each new one is tried, as someone asked for it."""
    updates = _saved(case)
    may_try = updates.head != case.pull.head or updates.tries < MOST_UPDATES
    checked = _checked(case, case.changes, "update", may_try=may_try)
    if not isinstance(checked, recheck.Recheck):
        return checked
    if not checked.independent:
        return _failed(case, "Its updated branch could not be verified in a sandbox; merge it yourself.")
    _save(case, _saved(case).model_copy(update={"verified": case.pull.head}))
    return None


def _checked(case: OpenPullRequest, changes: Changes, purpose: str, *, may_try: bool) -> recheck.Recheck | str:
    """The passed check, or the trouble."""
    store, updates, head, branch = case.site.store, _saved(case), case.pull.head, case.site.base_branch
    name = f"{purpose}:{case.finding.id}"
    if updates.failure and (updates.head, updates.base) == (head, changes.base):
        return updates.failure
    asked = recheck.take(store.ledger, name, head)
    if asked is None:
        if not may_try:
            fix = START_AGAIN if case.lineage.has_strays else "update its branch on the forge, or merge it yourself"
            return f"It must be brought up to date with {branch}, and has had its {MOST_UPDATES} tries; {fix}."
        # Counted first, so that gates which get the runner killed do not run at every wake.
        _save(case, Updates(tries=updates.tries + 1, head=head, base=changes.base, verified=updates.verified))
        asked = recheck.recheck_of(case, changes)
    try:
        checked = recheck.finish(case.site, name, asked)
    except Transient:
        _save(case, updates)
        raise
    if checked is None:
        raise Postponed("gates-pending", f"the gates will run on {case.pull.url} at the next wake")
    if checked.refusal:
        fix = "comment `/touchstone revise` for a repair, or close it"
        return _failed(case, f"On today's {branch}, {checked.refusal.splitlines()[0]}; {fix}.")
    if checked.risk != case.finding.risk:
        return _failed(case, f"On today's {branch}, its risk is {checked.risk}; {START_AGAIN}.")
    return checked


def _failed(case: OpenPullRequest, trouble: str) -> str:
    _save(case, _saved(case).model_copy(update={"failure": trouble}))
    return trouble


def _saved(case: OpenPullRequest) -> Updates:
    return Updates.model_validate_json(case.site.store.ledger.fact(f"updates:{case.pull.number}") or "{}")


def _save(case: OpenPullRequest, updates: Updates) -> None:
    case.site.store.ledger.set_fact(f"updates:{case.pull.number}", updates.model_dump_json())
