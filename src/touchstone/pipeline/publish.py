"""Publish: one commit, one branch, one labelled pull request, however often it is tried."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from touchstone.core.errors import Blocked
from touchstone.forges.base import BRANCH_PREFIX, Forge, NewPullRequest, PullRequest
from touchstone.pipeline.handoffs import Publication
from touchstone.pipeline.marker import Marker, finding_record, marker_of
from touchstone.state.ledger import FindingRecord
from touchstone.system.mirror import Mirror, RefUpdate

_BRANCH_NAMES = 100


@dataclass(frozen=True)
class Published:
    """With `repeat`, the pull request is an earlier one for the same change, and nothing was written."""

    finding: FindingRecord
    repeat: bool


def publish(plan: Publication, forge: Forge, mirror: Mirror, push: Callable[[RefUpdate], bool]) -> Published:
    """`push` fails unless the caller still has the right to publish."""
    if mirror.resolve(plan.base) is None:
        mirror.fetch_branch(forge.remote(), plan.base_branch)
    tree = mirror.tree_with_patch(plan.base, plan.patch)
    commit = mirror.commit(tree, plan.base, plan.message, plan.planned_at, plan.author)
    marker = Marker(loop=plan.loop, finding=plan.finding, risk=plan.risk, commit=commit)
    for branch in _branch_names(plan.finding):
        earlier = forge.pull_requests_from(branch)
        if ours := next((pull for pull in earlier if pull.ours and _stands(pull, commit)), None):
            return _finish(ours, plan, marker, forge)
        if earlier:
            continue
        ref = f"refs/heads/{branch}"
        tip = mirror.remote_commit(forge.remote(), ref)
        if tip == commit or (tip is None and push(RefUpdate(ref, commit))):
            new = NewPullRequest(branch, plan.base_branch, plan.title, f"{plan.body}\n{marker}\n", plan.draft)
            if (pull := forge.create_pull_request(new)).ours:
                return _finish(pull, plan, marker, forge)
    message = f"other work is on every branch named {BRANCH_PREFIX}fix-{plan.finding}*; delete those that are stale"
    raise Blocked("publication", message)


def _stands(pull: PullRequest, commit: str) -> bool:
    marker = marker_of(pull)
    return pull.state != "merged" or (marker is not None and marker.commit == commit)


def _branch_names(finding: str) -> Iterator[str]:
    """A branch that holds anyone else's work is passed over, never overwritten."""
    first = f"{BRANCH_PREFIX}fix-{finding}"
    yield first
    yield from (f"{first}-{number}" for number in range(2, _BRANCH_NAMES + 1))


def _finish(pull: PullRequest, plan: Publication, marker: Marker, forge: Forge) -> Published:
    found = marker_of(pull) or marker.model_copy(update={"commit": pull.head})
    repeat = found.commit != marker.commit
    if not repeat and not set(plan.labels) <= set(pull.labels):
        forge.add_labels(pull.number, plan.labels)
    return Published(finding_record(pull, found), repeat)
