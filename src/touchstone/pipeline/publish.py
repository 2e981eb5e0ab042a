"""The publish stage: one commit, one branch, one labelled pull request, however often it is tried."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.conventions.branches import fix_branch, is_branch_of
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.outcomes import FindingRecord, RunResult
from touchstone.core.run_state import Admitted, Publication, Published, Revision, Stopped, Verified
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.conventions.commits import Committer, Draft, Push
from touchstone.pipeline.conventions.people import add_labels_and_people
from touchstone.pipeline.conventions.preflight import check_publishable
from touchstone.pipeline.conventions.template import with_answers
from touchstone.pipeline.conventions.wording import Wording
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.lineage import is_ancestor, is_commit_id
from touchstone.pipeline.privacy import check_may_use
from touchstone.ports.coordination import Claim
from touchstone.ports.forge import Forge, ForgeReader, NewPullRequest, PullRequest
from touchstone.ports.marker import Marker, finding_record, marker_of
from touchstone.state.changes import ChangeStore
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror, RefUpdate

_BRANCH_NAMES = 100
_OCCASIONS = {
    "changes-requested": "as asked",
    "checks-failed": "after its checks failed",
    "conflict": "after a conflict",
}


class _Pushed(NamedTuple):
    """With `repeat`, the pull request is an earlier one for the same change, and nothing was written."""

    finding: FindingRecord
    pull: PullRequest
    repeat: bool


def check_can_publish(state: Admitted, forge: Callable[[], ForgeReader], control: RunControl) -> None:
    """Raise, before a model is paid, if the forge would refuse the push."""
    committer = Committer(control.store.repository.settings.git, forge(), control.mirror)
    check_publishable(committer, state.admission, control.loop.name, control.store.ledger)


def publish(state: Verified, forge: Callable[[], Forge], claim: Claim, control: RunControl) -> Published | Stopped:
    plan = state.publication
    control.announce("publish")
    control.check()
    check_may_use(state.job.assignment, forge())
    claim.acquire(publishing=True)
    repository = control.store.repository
    committer = Committer(repository.settings.git, forge(), control.mirror)
    try:
        finding, pull, repeat = _push(plan, forge(), committer, claim.push)
    except TouchstoneError as error:
        if error.code != "push-rejected" or (reworded := _reworded(plan, committer, control)) is None:
            raise
        plan = reworded
        finding, pull, repeat = _push(plan, forge(), committer, claim.push)
    if repeat:
        result = RunResult(
            plan.loop, "no_change", "already-proposed", f"the same change is in {finding.url}", finding.id
        )
        return Stopped(result=result, finding=finding)
    reason = "pull-request-revised" if plan.revision else "draft-opened" if plan.draft else "pull-request-opened"
    detail = f'"{plan.title}" is at {finding.url}'
    if (
        pull.state == "open"
        and not plan.revision
        and (unset := add_labels_and_people(forge(), pull, repository.forge_settings))
    ):
        detail += f", but {unset}"
    result = RunResult(plan.loop, "completed", reason, detail, finding.id)
    return Published(result=result, finding=finding)


def _reworded(plan: Publication, committer: Committer, control: RunControl) -> Publication | None:
    """The plan in today's subject template, so that correcting that saves a change whose subject was refused."""
    settings, change = committer.settings, ChangeStore(control.store.database).description(plan.finding)
    if plan.revision or not (settings.subject_template and change):
        return None
    paths = [each.path for each in Changes.of_patch(committer.mirror, plan.base, plan.patch).files]
    wording = Wording(settings, committer.mirror, plan.base, paths, plan.loop)
    old, _, rest = plan.message.partition("\n")
    subject = wording.subject(change.title)
    texts = {"message": f"{subject}\n{rest}", "title": wording.title(change.title, subject)}
    return None if subject == old else plan.model_copy(update=texts)


def _push(plan: Publication, forge: Forge, committer: Committer, push: Push) -> _Pushed:
    """Make the commit, and open or revise its pull request. `push` fails if another host has taken over."""
    mirror = committer.mirror
    if mirror.resolve(plan.base) is None:
        mirror.fetch_branch(forge.remote(), plan.base_branch)
    tree = mirror.tree_with_patch(plan.base, plan.patch)
    draft = Draft(tree, (plan.base,), plan.message, plan.planned_at, plan.author)
    if plan.revision:
        return _revise(plan, plan.revision, draft, forge, committer, push)
    first = _first_branch(plan, forge, committer)
    for branch in _branch_names(first):
        earlier = forge.pull_requests_from(branch)
        if ours := next(
            (pull for pull in earlier if pull.ours and _is_already_for(pull, draft, forge, committer)), None
        ):
            return _finish(ours, plan, _commit_in(ours, draft, forge, committer), forge)
        if earlier:
            continue
        tip = mirror.remote_commit(forge.remote(), f"refs/heads/{branch}")
        if tip in (None, plan.base):
            _check_base(plan, forge, mirror)
        if commit := committer.make_branch(draft, branch, tip, push):
            new = NewPullRequest(branch, plan.base_branch, plan.title, _body(plan.body, plan, commit), plan.draft)
            if (pull := forge.create_pull_request(new)).ours:
                return _finish(pull, plan, commit, forge)
    raise Blocked("publication", f"other work is on every branch named {first}*; delete those that are stale")


def _first_branch(plan: Publication, forge: Forge, committer: Committer) -> str:
    """The name under today's prefix, unless this host or another has begun the same change under another prefix."""
    pulls = (pull for pull in forge.open_pull_requests() if pull.ours and is_branch_of(pull.branch, plan.finding))
    if pull := next(pulls, None):
        return pull.branch
    planned, now = (
        fix_branch(prefix, plan.finding) for prefix in (plan.branch_prefix, committer.settings.branch_prefix)
    )
    return planned if planned == now or forge.has_branch(planned) or forge.pull_requests_from(planned) else now


def _revise(
    plan: Publication, revision: Revision, draft: Draft, forge: Forge, committer: Committer, push: Push
) -> _Pushed:
    """Update an open pull request with a follow-up. It replaces our own commit, and never any other."""
    pull = forge.pull_request(revision.number)
    if pull.state != "open":
        raise Blocked("pull-request-gone", "the pull request is no longer open")
    if pull.draft:
        # Only a person makes a draft ready.
        plan = plan.model_copy(update={"draft": True, "mergeable": False})
    ref = f"refs/heads/{revision.branch}"
    tip = committer.mirror.remote_commit(forge.remote(), ref)
    if tip == revision.head:
        _check_base(plan, forge, committer.mirror)
        made = committer.make(draft)
        commit = made if made == tip or push(RefUpdate(ref, made, tip)) else None
    else:
        commit = tip and committer.made_on(draft, revision.branch, tip)
    if not commit:
        raise Blocked("branch-taken", f"a person has pushed to {revision.branch}, so it is left alone")
    body = _body(with_answers(plan.body, pull.body, forge.description_rules().longest), plan, commit)
    forge.edit_pull_request(revision.number, title=plan.title, body=body, draft=plan.draft)
    if not any((each.did, each.head) == ("push", commit) for each in conversation.notes(forge.comments(pull.number))):
        asked = revision.follow_up
        note = conversation.Note(did="push", head=commit, answers=asked.seen, requested=asked.is_requested)
        conversation.say(forge, pull.number, _answer(plan, revision), note)
    return _finish(forge.pull_request(revision.number), plan, commit, forge)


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


def _body(text: str, plan: Publication, commit: str) -> str:
    return f"{text}\n{_marker(plan, commit)}\n"


def _marker(plan: Publication, commit: str) -> Marker:
    return Marker(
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


def _commit_in(pull: PullRequest, draft: Draft, forge: Forge, committer: Committer) -> str | None:
    """The commit that the pull request was published with, if that was made from this draft."""
    commit = marker.commit if (marker := marker_of(pull)) else pull.head
    if not is_commit_id(commit):
        return None
    if committer.mirror.resolve(commit) is None:
        committer.mirror.fetch_objects(forge.remote(), [forge.head_ref(pull)])
    return commit if committer.is_made_from(draft, commit) else None


def _is_already_for(pull: PullRequest, draft: Draft, forge: Forge, committer: Committer) -> bool:
    """Whether this earlier pull request is already the one for the draft, so that no other may be opened."""
    if pull.state == "open" or marker_of(pull) is None or not _commit_in(pull, draft, forge, committer):
        return pull.state == "open"
    # The forge sets the date of a commit that it makes, so an older publication shows only by when it ended.
    if committer.settings.sign == "forge" and pull.ended_at and pull.ended_at < draft.when:
        return False
    return conversation.closed_by_us(forge.comments(pull.number), pull.head) != "reanalyze"


def _branch_names(first: str) -> Iterator[str]:
    """The names to try in turn, as a branch that holds anyone else's work is never overwritten."""
    yield first
    yield from (f"{first}-{number}" for number in range(2, _BRANCH_NAMES + 1))


def _finish(pull: PullRequest, plan: Publication, commit: str | None, forge: Forge) -> _Pushed:
    """`commit` is None if the pull request holds another one than this publication's."""
    found = marker_of(pull) or _marker(plan, pull.head)
    repeat = found.commit != commit
    if not repeat and not set(plan.labels) <= set(pull.labels):
        forge.add_labels(pull.number, plan.labels)
    mergeable = commit if plan.mergeable and not repeat else None
    return _Pushed(replace(finding_record(pull, found), mergeable_commit=mergeable), pull, repeat)
