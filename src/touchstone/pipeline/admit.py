"""Admit: decides from the forge whether a loop should run now, and on which commit."""

import logging
from pathlib import Path

from touchstone.config.loop import Loop
from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.run_state import Admission, CompetingPullRequest, EarlierFinding, FollowUp, Revision, Task
from touchstone.pipeline.branch_prefix import check_branch_prefix
from touchstone.pipeline.history.learning import learn
from touchstone.pipeline.history.lineage import Lineage
from touchstone.ports.forge import Adapter, Forge, PullRequest
from touchstone.ports.marker import marker_of
from touchstone.state.ledger import FindingRecord, Ledger
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
_MOST_COMPETING = 200


def admit(
    loop: Loop, task: Task, settings: ForgeSettings, forge: Adapter, mirror: Mirror, ledger: Ledger, *, approved: bool
) -> Admission:
    """A run that a person has `approved` has had its place in the queue."""
    remote = forge.remote()
    branch = settings.default_branch or mirror.default_branch(remote)
    open_pulls = learn(forge, mirror, ledger)
    if task.candidate or not (task.dry_run or task.follow_up or loop.settings.shadow):
        if task.candidate or not approved:
            queue = ledger.findings(*OPEN_STATES, *(() if task.candidate else ("paused",)))
            _check_queue(loop, [finding for finding in queue if finding.loop == loop.name])
        check_branch_prefix(mirror, remote)
        for workflow in settings.required_workflows:
            check_workflow(workflow, branch, forge)
    base = mirror.fetch_branch(remote, branch)
    if task.follow_up:
        revision = _revision(task.follow_up, base, forge, mirror, ledger)
        markers = (marker_of(pull) for pull in open_pulls if pull.number == revision.number)
        revision = revision.model_copy(update={"issue": next((each.issue for each in markers if each), None)})
        others = tuple(each for each in _earlier(loop, ledger) if each.id != task.follow_up.finding)
        return Admission(base_branch=branch, base=base, earlier=others, revision=revision)
    competing = _competing([pull for pull in open_pulls if not pull.ours][:_MOST_COMPETING], forge, mirror)
    return Admission(base_branch=branch, base=base, earlier=_earlier(loop, ledger), competing=competing)


def admit_checkout(loop: Loop, checkout: Path, mirror: Mirror, ledger: Ledger) -> Admission:
    """A rehearsal needs no forge."""
    log.info("there is no forge token, so the rehearsal is on the checkout's last commit")
    base = mirror.fetch(Remote(str(checkout)), "HEAD", into="refs/touchstone/rehearsal")
    if base is None:
        raise TouchstoneError("branch-missing", f"{checkout} has no commit; make one first")
    return Admission(base_branch="HEAD", base=base, earlier=_earlier(loop, ledger))


def check_workflow(name: str, branch: str, forge: Forge) -> None:
    state = forge.check_state(name, branch)
    if state == "pending":
        raise Postponed("checks-pending", f'"{name}" is still running on {branch}')
    if state == "failure":
        message = f'"{name}" is failing on {branch}; no change is proposed until it passes'
        raise Blocked("safety-gate", message).caused_by("base-checks-failing")
    if state == "missing":
        raise Postponed("checks-missing", f'"{name}" has no run on {branch}; check forge.required_workflows')


def _check_queue(loop: Loop, waiting: list[FindingRecord]) -> None:
    """A paused run has its place, or approving several would overfill the queue."""
    opened = (finding for finding in waiting if finding.state != "paused")
    holding = [finding for finding in opened if not finding.draft or loop.settings.drafts_hold_slot]
    if holding or len(waiting) >= loop.settings.max_open_drafts:
        links = ", ".join(finding.url or f"the paused run {finding.id}" for finding in holding or waiting)
        raise Blocked("open-pull-request", f"waiting for a person to merge or close {links}")


def _revision(follow_up: FollowUp, base: str, forge: Forge, mirror: Mirror, ledger: Ledger) -> Revision:
    finding = ledger.finding(follow_up.finding)
    if not (finding and finding.state in OPEN_STATES and finding.number and finding.branch and finding.head):
        raise Blocked("pull-request-gone", "the pull request is no longer open")
    remote = forge.remote()
    tip = mirror.fetch(remote, f"refs/heads/{finding.branch}", "refs/touchstone/revising")
    if tip is None or not (lineage := Lineage(mirror, remote, finding.head, tip, base)).is_ours:
        raise Blocked("branch-taken", f"a person has pushed to {finding.branch}, so it is left alone")
    tree, conflicts = lineage.on_base
    return Revision(
        follow_up=follow_up,
        number=finding.number,
        branch=finding.branch,
        head=tip,
        count=finding.follow_ups + 1,
        title=finding.title,
        risk=finding.risk,
        claimed_proof=finding.proof in ("proven", "not_proven"),
        description=mirror.message(finding.head),
        tree=tree,
        conflicts=tuple(conflicts),
    )


def _competing(pulls: list[PullRequest], forge: Adapter, mirror: Mirror) -> tuple[CompetingPullRequest, ...]:
    if lacking := mirror.lacks([pull.head for pull in pulls]):
        mirror.fetch_objects(forge.remote(), [forge.head_ref(pull) for pull in pulls if pull.head in lacking])
        lacking = mirror.lacks(list(lacking))
    return tuple(CompetingPullRequest(url=pull.url, head=pull.head) for pull in pulls if pull.head not in lacking)


def _earlier(loop: Loop, ledger: Ledger) -> tuple[EarlierFinding, ...]:
    """Pinned ones first, then the newest. What a shadow run would have proposed binds only shadow runs."""
    unheeded = ("proposed", "paused", *(() if loop.settings.shadow else ("shadowed",)))
    remembered = (f for f in ledger.findings() if f.memory != "forgotten" and f.state not in unheeded)
    return tuple(
        EarlierFinding(id=f.id, title=f.title, state=f.state, fingerprint=f.fingerprint, rejection=f.rejection)
        for f in sorted(remembered, key=lambda finding: finding.memory != "pinned")
    )
