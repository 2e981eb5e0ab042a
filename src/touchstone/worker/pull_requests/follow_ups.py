"""Decides which follow-up a pull request gets. Repairs and maintainers' requests each have a limit of their own."""

from collections.abc import Sequence

from touchstone.core import sanitize
from touchstone.core.job import Cause, FollowUp
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.follow_ups import FollowUps
from touchstone.pipeline.history.thread import thread_of
from touchstone.ports.forge import Comment
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests import answers, decisions
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, PullRequestView

_EVIDENCE_CHARACTERS = 8_000
_NONE_LEFT = "No follow-up is left, so this was not done. Push to the branch, or comment `/touchstone reanalyze`."
_BRANCH_TAKEN = (
    "This was not done, as a person has pushed to the branch and Touchstone leaves it alone from then on. "
    "Push the change yourself, or comment `/touchstone reanalyze`."
)


def follow_up_due(pr: OpenPullRequest) -> FollowUp | None:
    """The follow-up that it needs, if any. A maintainer's request comes first, as it may change everything else."""
    if answers.is_being_published(pr.store, pr.finding):
        return None
    requests = conversation.open_requests(pr.comments)
    if not pr.untouched:
        # A review of a person's own commit is meant for that person.
        decisions.refuse_once(pr, list(filter(conversation.asks_to_revise, requests))[-1:], _BRANCH_TAKEN)
        return None
    if requests and _has_revision_left(pr):
        return _follow_up(pr, "changes-requested", [request.body for request in requests], requests)
    if not answers.is_under_way(pr.store, pr.finding):
        decisions.refuse_once(pr, requests[-1:], _NONE_LEFT)
    if not _has_repair_left(pr):
        return None
    if pr.conflicts:
        return _follow_up(pr, "conflict", ["\n".join(pr.conflicts)])
    # The fault may be in a commit that was dropped, so the checks get to run on the rebuilt branch first.
    if (failures := pr.own_failures) and not pr.lineage.has_dropped_commits:
        return _follow_up(pr, "checks-failed", [f"{check.name}\n{check.detail}" for check in failures])
    return None


def may_still_change(pr: PullRequestView) -> bool:
    if _has_repair_left(pr) or answers.is_under_way(pr.store, pr.finding):
        return True
    return bool(conversation.open_requests(pr.comments)) and _has_revision_left(pr)


def _has_revision_left(pr: PullRequestView) -> bool:
    return _revisions(pr) < pr.loop.max_revisions


def _has_repair_left(pr: PullRequestView) -> bool:
    return max(pr.finding.follow_ups - _revisions(pr), 0) < pr.loop.settings.max_follow_ups


def _revisions(pr: PullRequestView) -> int:
    """Our answers on the forge keep the count when the state folder is lost."""
    answered = sum(note.requested for note in conversation.notes(pr.comments))
    return max(answered, FollowUps.of(pr.store.ledger, pr.finding).revisions)


def _follow_up(pr: PullRequestView, cause: Cause, evidence: list[str], requests: Sequence[Comment] = ()) -> FollowUp:
    thread, left_out = thread_of(pr.comments, requests, pr.mirror, pr.lineage.head)
    share = max(_EVIDENCE_CHARACTERS // len(evidence), 1)
    return FollowUp(
        finding=pr.finding.id,
        loop=pr.finding.loop,
        cause=cause,
        evidence="\n\n".join(sanitize.shorten(safe_to_show(part).strip(), share) for part in evidence),
        seen=pr.comments[-1].id if requests else None,
        request=requests[-1].id if requests else None,
        thread=thread,
        left_out=left_out,
    )
