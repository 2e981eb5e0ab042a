"""The publish stage: one commit, one branch, one labelled pull request, however often it is tried."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.errors import Blocked
from touchstone.core.outcomes import FindingRecord, RunResult
from touchstone.core.run_state import Publication, Published, Revision, Stopped, Verified
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.lineage import is_ancestor
from touchstone.pipeline.privacy import check_may_use
from touchstone.ports.coordination import Claim
from touchstone.ports.forge import BRANCH_PREFIX, Forge, NewPullRequest, PullRequest
from touchstone.ports.marker import Marker, finding_record, marker_of
from touchstone.system.mirror import Mirror, RefUpdate

_BRANCH_NAMES = 100
_OCCASIONS = {
    "changes-requested": "as asked",
    "checks-failed": "after its checks failed",
    "conflict": "after a conflict",
}
Push = Callable[[RefUpdate], bool]


class _Pushed(NamedTuple):
    """With `repeat`, the pull request is an earlier one for the same change, and nothing was written."""

    finding: FindingRecord
    repeat: bool


def publish(state: Verified, forge: Callable[[], Forge], claim: Claim, control: RunControl) -> Published | Stopped:
    plan = state.publication
    control.announce("publish")
    control.check()
    check_may_use(state.job.assignment, forge())
    claim.acquire(publishing=True)
    finding, repeat = _push(plan, forge(), control.mirror, claim.push)
    if repeat:
        result = RunResult(
            plan.loop, "no_change", "already-proposed", f"the same change is in {finding.url}", finding.id
        )
        return Stopped(result=result, finding=finding)
    reason = "pull-request-revised" if plan.revision else "draft-opened" if plan.draft else "pull-request-opened"
    result = RunResult(plan.loop, "completed", reason, f'"{plan.title}" is at {finding.url}', finding.id)
    return Published(result=result, finding=finding)


def _push(plan: Publication, forge: Forge, mirror: Mirror, push: Push) -> _Pushed:
    """Make the commit, and open or revise its pull request. `push` fails if another host has taken over."""
    if mirror.resolve(plan.base) is None:
        mirror.fetch_branch(forge.remote(), plan.base_branch)
    tree = mirror.tree_with_patch(plan.base, plan.patch)
    commit = mirror.commit(tree, plan.base, plan.message, plan.planned_at, plan.author)
    marker = Marker(
        loop=plan.loop,
        finding=plan.finding,
        risk=plan.risk,
        commit=commit,
        proof=plan.proof,
        fingerprint=plan.fingerprint,
        follow_ups=plan.revision.count if plan.revision else 0,
        issue=plan.issue,
        faulty=plan.faulty,
        leads=plan.leads,
        assignment=plan.assignment,
    )
    if plan.revision:
        return _revise(plan, plan.revision, marker, forge, mirror, push)
    for branch in _branch_names(plan.finding):
        earlier = forge.pull_requests_from(branch)
        if ours := next((pull for pull in earlier if pull.ours and _stands(pull, commit, forge)), None):
            return _finish(ours, plan, marker, forge)
        if earlier:
            continue
        ref = f"refs/heads/{branch}"
        tip = mirror.remote_commit(forge.remote(), ref)
        if tip is None:
            _check_base(plan, forge, mirror)
        if tip == commit or (tip is None and push(RefUpdate(ref, commit))):
            new = NewPullRequest(branch, plan.base_branch, plan.title, _body(plan, marker), plan.draft)
            if (pull := forge.create_pull_request(new)).ours:
                return _finish(pull, plan, marker, forge)
    message = f"other work is on every branch named {BRANCH_PREFIX}fix-{plan.finding}*; delete those that are stale"
    raise Blocked("publication", message)


def _revise(plan: Publication, revision: Revision, marker: Marker, forge: Forge, mirror: Mirror, push: Push) -> _Pushed:
    """Update an open pull request with a follow-up. It replaces our own commit, and never any other."""
    pull = forge.pull_request(revision.number)
    if pull.state != "open":
        raise Blocked("pull-request-gone", "the pull request is no longer open")
    if pull.draft:
        # Only a person makes a draft ready.
        plan = plan.model_copy(update={"draft": True, "mergeable": False})
    ref = f"refs/heads/{revision.branch}"
    tip = mirror.remote_commit(forge.remote(), ref)
    if tip == revision.head:
        _check_base(plan, forge, mirror)
    if tip != marker.commit and not (tip == revision.head and push(RefUpdate(ref, marker.commit, revision.head))):
        raise Blocked("branch-taken", f"a person has pushed to {revision.branch}, so it is left alone")
    forge.edit_pull_request(revision.number, title=plan.title, body=_body(plan, marker), draft=plan.draft)
    if not any(
        (each.did, each.head) == ("push", marker.commit) for each in conversation.notes(forge.comments(pull.number))
    ):
        asked = revision.follow_up
        note = conversation.Note(did="push", head=marker.commit, answers=asked.seen, requested=asked.is_requested)
        conversation.say(forge, pull.number, _answer(plan, revision), note)
    return _finish(forge.pull_request(revision.number), plan, marker, forge)


def _answer(plan: Publication, revision: Revision) -> str:
    """What the follow-up changed. The agent's summary is the commit message's second paragraph."""
    paths = revision.changed_paths
    names = [sanitize.code_span(sanitize.shorten(path, 200)) for path in paths or ()]
    files = (
        f"It changed {sanitize.first_few(names, 20)}." if names else "It changed no file beyond what the base brought."
    )
    summary = " ".join("".join(plan.message.split("\n\n")[1:2]).split())
    paragraphs = (
        f"Revised {_OCCASIONS[revision.follow_up.cause]}, and checked again. {'' if paths is None else files}".strip(),
        f"The agent's summary: {sanitize.prose(summary)}",
        "It is a draft, and its description says why." if plan.draft else "",
    )
    return "\n\n".join(filter(None, paragraphs))


def _check_base(plan: Publication, forge: Forge, mirror: Mirror) -> None:
    """Refuse if the base was force-pushed away. Our push would bring its commits back, and they may hold a secret."""
    tip = mirror.fetch(forge.remote(), f"refs/heads/{plan.base_branch}")
    if tip is None or not is_ancestor(mirror, plan.base, tip):
        cause = f"{plan.base_branch} was rewritten or renamed after this change was made"
        raise Blocked("base-rewritten", f"{cause}, so it is not pushed; the loop's next run starts afresh")


def _body(plan: Publication, marker: Marker) -> str:
    return f"{plan.body}\n{marker}\n"


def _stands(pull: PullRequest, commit: str, forge: Forge) -> bool:
    """Whether this earlier pull request is already the one for `commit`, so that no other may be opened."""
    marker = marker_of(pull)
    if pull.state == "open" or marker is None or marker.commit != commit:
        return pull.state == "open"
    return conversation.closed_by_us(forge.comments(pull.number), pull.head) != "reanalyze"


def _branch_names(finding: str) -> Iterator[str]:
    """The names to try in turn, as a branch that holds anyone else's work is never overwritten."""
    first = f"{BRANCH_PREFIX}fix-{finding}"
    yield first
    yield from (f"{first}-{number}" for number in range(2, _BRANCH_NAMES + 1))


def _finish(pull: PullRequest, plan: Publication, marker: Marker, forge: Forge) -> _Pushed:
    found = marker_of(pull) or marker.model_copy(update={"commit": pull.head})
    repeat = found.commit != marker.commit
    if not repeat and not set(plan.labels) <= set(pull.labels):
        forge.add_labels(pull.number, plan.labels)
    mergeable = marker.commit if plan.mergeable and not repeat else None
    return _Pushed(replace(finding_record(pull, found), mergeable_commit=mergeable), repeat)
