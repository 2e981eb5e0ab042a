"""Runs the gates again on a published change, and rebuilds it on the default branch. No engine is called.

A process that may not run the repository's code queues the gates in the ledger, for one that may.
"""

from dataclasses import replace

from pydantic import TypeAdapter

from touchstone.config.loop import Loop, authors
from touchstone.core.answers import Finding, Value
from touchstone.core.candidate import Candidate
from touchstone.core.errors import Blocked, Postponed, TouchstoneError, Transient
from touchstone.core.run_state import Admission
from touchstone.pipeline import durations
from touchstone.pipeline.conventions.commits import Committer
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.conversation import Note
from touchstone.pipeline.history.lineage import is_ancestor
from touchstone.ports.marker import with_commit
from touchstone.state.ledger import Ledger
from touchstone.state.store import Store
from touchstone.system.changes import Changes
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS
from touchstone.system.mirror import BOT, RefUpdate
from touchstone.worker.pull_requests.open_pull_request import ExecutorFor, OpenPullRequest, PullRequestView
from touchstone.worker.worker import Worker

MAX_UPDATES = 5
START_AGAIN = "comment `/touchstone reanalyze`"
_RECHECKS = "recheck"


class Recheck(Value):
    """A run of the gates on a pull request's `head`. Once it is `done`, `refusal` says why they failed."""

    loop: str
    head: str
    candidate: Candidate
    done: bool = False
    refusal: str | None = None
    risk: str | None = None
    independent: bool = False


_BY_FINDING = TypeAdapter(dict[str, Recheck])


def require_passing_gates(pr: OpenPullRequest) -> None:
    """Raise unless the gates pass. The proof is not run again: whoever approves a draft has seen its result."""
    store, name = pr.store, pr.finding.id
    recheck = _queued(store.ledger).get(name)
    if recheck is None or recheck.head != pr.pull.head or not recheck.done:
        if pr.executor_for is None:
            queue_recheck(pr)
            raise Postponed("gates-pending", "the gates will run again at the next wake, and the approval then")
        recheck = _run_gates(store, pr.executor_for, _recheck_of(pr, pr.changes))
    _set_queued(store.ledger, name, None)
    if recheck.refusal:
        raise Blocked("safety-gate", recheck.refusal)


def queue_recheck(pr: PullRequestView) -> None:
    _set_queued(pr.store.ledger, pr.finding.id, _recheck_of(pr, pr.changes))


def waiting_rechecks(ledger: Ledger) -> dict[str, Recheck]:
    return {name: recheck for name, recheck in _queued(ledger).items() if not recheck.done}


def run_waiting_rechecks(worker: Worker, install_error: TouchstoneError | None = None) -> None:
    """Run the queued rechecks. With an `install_error` no gate can run, so each fails with that error."""
    store = worker.store
    for name, recheck in waiting_rechecks(store.ledger).items():
        _set_queued(store.ledger, name, None)
        refused = recheck.model_copy(update={"done": True, "refusal": str(install_error)})
        finished = refused if install_error else _run_gates(store, worker.adapters.executor, recheck)
        _set_queued(store.ledger, name, finished)


def _queued(ledger: Ledger) -> dict[str, Recheck]:
    return _BY_FINDING.validate_json(ledger.fact(_RECHECKS) or "{}")


def _set_queued(ledger: Ledger, finding: str, recheck: Recheck | None) -> None:
    others = {name: each for name, each in _queued(ledger).items() if name != finding}
    ledger.set_fact(_RECHECKS, _BY_FINDING.dump_json(others | ({finding: recheck} if recheck else {})).decode())


def _recheck_of(pr: PullRequestView, changes: Changes) -> Recheck:
    record = pr.finding
    wording = dict.fromkeys(("title", "commit_subject", "summary", "rationale"), record.title)
    finding = Finding.model_validate({"status": "proposed", "risk": record.risk, **wording})
    candidate = Candidate(
        base=changes.base, patch=changes.patch(), finding=finding, finding_id=record.id, fingerprint=""
    )
    return Recheck(loop=record.loop, head=pr.pull.head, candidate=candidate)


def _run_gates(store: Store, executor_for: ExecutorFor, recheck: Recheck) -> Recheck:
    loop = Loop(recheck.loop, store.repository.config, store.repository.config_path)
    executor = executor_for(loop)
    store.report_health(durations.of_gates(loop) + GIT_SECONDS)
    admission = Admission(base_branch="", base=recheck.candidate.base, gates_only=True)
    try:
        risk = executor.verify(admission, recheck.candidate).assessment.risk
    except Blocked as refusal:
        if isinstance(refusal, Postponed):
            raise
        return recheck.model_copy(update={"done": True, "refusal": str(refusal)})
    return recheck.model_copy(update={"done": True, "risk": risk, "independent": executor.is_independent()})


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
    return pr.finding.mergeable_commit == published and pr.pull.head in (published, _updates_of(pr).verified)


def rebuild(pr: OpenPullRequest) -> str | None:
    """Replace the branch with one commit of the change on the default branch. Returns the problem if that fails."""
    finding, updates = pr.finding, _updates_of(pr)
    committer = Committer(pr.store.repository.settings.git, pr.forge, pr.mirror)
    if not _is_our_commit(pr, committer):
        return f"Its commit is someone else's, so Touchstone does not rebuild it; rebase it, or {START_AGAIN}."
    changes = Changes(pr.mirror, pr.base.commit, pr.lineage.on_base[0])
    if not changes.files:
        return f"Its change is already on {pr.base.name}; close it."
    checked = _passed_recheck(pr, changes, "rebuild", may_try=updates.tries < MAX_UPDATES)
    if not isinstance(checked, Recheck):
        return checked
    base, old, mirror = checked.candidate.base, pr.pull.head, pr.mirror
    if not is_ancestor(mirror, base, pr.base.commit):
        raise Postponed("base-rewritten", f"{pr.base.name} was rewritten again; the next wake starts afresh")
    try:
        commit = committer.make(pr.lineage.copy_with(mirror.tree_with_patch(base, checked.candidate.patch), base))
        if not mirror.push(pr.forge.remote(), [RefUpdate(f"refs/heads/{pr.pull.branch}", commit, old)]):
            raise Transient("head-changed", f"the branch of {pr.pull.url} has just moved; try again")
    except TouchstoneError as error:
        if error.code == "signing-failed":
            return _failed(pr, f"Its branch must be rebuilt, but {error}.")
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


def _is_our_commit(pr: OpenPullRequest, committer: Committer) -> bool:
    """A marker can be edited to name a person's commit, and our account may be that person's."""
    author = pr.lineage.author
    if author in (BOT, *authors(committer.settings)):
        return True
    has_trailer = f"Touchstone-Finding: {pr.finding.id}" in pr.mirror.message(pr.lineage.published).splitlines()
    # A forge that makes the commit chooses its author's address.
    return has_trailer and (committer.settings.sign == "forge" or author.email == committer.account.email)


def verify_update(pr: OpenPullRequest) -> str | None:
    """Run the gates after the forge's "Update branch". A new update is checked even when the tries are used up."""
    updates = _updates_of(pr)
    may_try = updates.head != pr.pull.head or updates.tries < MAX_UPDATES
    checked = _passed_recheck(pr, pr.changes, "update", may_try=may_try)
    if not isinstance(checked, Recheck):
        return checked
    if not checked.independent:
        return _failed(pr, "Its updated branch could not be verified in a sandbox; merge it yourself.")
    _save_updates(pr, _updates_of(pr).model_copy(update={"verified": pr.pull.head}))
    return None


def _passed_recheck(pr: OpenPullRequest, changes: Changes, purpose: str, *, may_try: bool) -> Recheck | str:
    """Run the gates on `changes`. Returns the recheck if they pass, and otherwise the problem."""
    store, updates, head, branch = pr.store, _updates_of(pr), pr.pull.head, pr.base.name
    name = f"{purpose}:{pr.finding.id}"
    if updates.failure and (updates.head, updates.base) == (head, changes.base):
        return updates.failure
    if recheck := _queued(store.ledger).get(name):
        _set_queued(store.ledger, name, None)
    if recheck is None or recheck.head != head:
        if not may_try:
            by_hand = "update its branch on the forge, or merge it yourself"
            fix = START_AGAIN if pr.lineage.has_dropped_commits else by_hand
            return f"It must be brought up to date with {branch}, and has had its {MAX_UPDATES} tries; {fix}."
        # Counted first, so that gates which get the runner killed do not run at every wake.
        _save_updates(pr, Updates(tries=updates.tries + 1, head=head, base=changes.base, verified=updates.verified))
        recheck = _recheck_of(pr, changes)
    if not recheck.done:
        if pr.executor_for is None:
            _set_queued(store.ledger, name, recheck)
            raise Postponed("gates-pending", f"the gates will run on {pr.pull.url} at the next wake")
        try:
            recheck = _run_gates(store, pr.executor_for, recheck)
        except Transient:
            _save_updates(pr, updates)
            raise
    if recheck.refusal:
        fix = "comment `/touchstone revise` for a repair, or close it"
        return _failed(pr, f"On today's {branch}, {recheck.refusal.splitlines()[0]}; {fix}.")
    if recheck.risk != pr.finding.risk:
        return _failed(pr, f"On today's {branch}, its risk is {recheck.risk}; {START_AGAIN}.")
    return recheck


def _failed(pr: OpenPullRequest, problem: str) -> str:
    _save_updates(pr, _updates_of(pr).model_copy(update={"failure": problem}))
    return problem


def _updates_of(pr: OpenPullRequest) -> Updates:
    return Updates.model_validate_json(pr.store.ledger.fact(f"updates:{pr.pull.number}") or "{}")


def _save_updates(pr: OpenPullRequest, updates: Updates) -> None:
    pr.store.ledger.set_fact(f"updates:{pr.pull.number}", updates.model_dump_json())
