"""Approves, closes or reanalyzes a pull request, as `touchstone resume` or a comment asks, and deletes its branch."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.events import Decided
from touchstone.core.job import Job
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.conversation import Closing, Decision, Note
from touchstone.pipeline.history.lineage import Lineage
from touchstone.pipeline.history.sync import sync_ledger, unless_deleted
from touchstone.ports.forge import Comment, Forge, ForgeReader, ForgeWriter, PullRequest
from touchstone.state.ledger import Ledger
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.git import Remote
from touchstone.worker.pull_requests import updating
from touchstone.worker.pull_requests.open_pull_request import HEAD_REF, DefaultBranch, OpenPullRequest, PullRequestView
from touchstone.worker.worker import Worker

_CLOSING_REPLIES = {
    "close": "Closed as asked. This change will not be proposed again.",
    "reanalyze": "Closed as asked. The loop will look again at the default branch as it is now.",
}
_REFUSAL_CHARACTERS = 4_000
log = logging.getLogger(__name__)
_CURSOR = "closed-pull-requests-read"
_WITHDRAWN = "withdrawn"
_RECENT = timedelta(days=7)


def resume(worker: Worker, name: str, decision: Decision, *, may_run_code: bool = True) -> FindingRecord:
    """Carry out the operator's decision on the finding whose id starts with `name`."""
    store, forge = worker.store, worker.adapters.forge()
    base = DefaultBranch(store.repository, forge)
    open_pulls = sync_ledger(forge, base.mirror, store.ledger)
    finding = store.ledger.finding_named(name)
    if decision != "close":
        store.repository.check_loop_exists(finding.loop)
    if decision == "reanalyze" and finding.state in ("closed", "reaped"):
        reanalyze_closed(store, forge, finding, unless_deleted(forge, finding.number) if finding.number else None)
        return store.ledger.finding_named(finding.id)
    executor_for = worker.adapters.executor if may_run_code else None
    _decide(OpenPullRequest(store, forge, base, finding, _pull_of(finding, open_pulls), executor_for), decision)
    decided = store.ledger.finding_named(finding.id)
    if decision != "approve":
        delete_branch(store, forge, base, decided, open_pulls)
    return decided


def queue_gates_for_approval(store: Store, forge: ForgeReader, name: str) -> None:
    """Ask another process to run the gates that approving this finding's pull request will need."""
    base = DefaultBranch(store.repository, forge)
    open_pulls = sync_ledger(forge, base.mirror, store.ledger)
    finding = store.ledger.finding_named(name)
    updating.queue_recheck(PullRequestView(store, forge, base, finding, _pull_of(finding, open_pulls)))


def _pull_of(finding: FindingRecord, open_pulls: list[PullRequest]) -> PullRequest:
    pull = next((pull for pull in open_pulls if pull.number == finding.number), None)
    if pull is None or finding.state not in OPEN_STATES:
        raise Blocked("not-parked", f"{finding.id} is {finding.state}, and has no open pull request to decide on")
    return pull


def _decide(pr: OpenPullRequest, decision: Decision, answers: str | None = None) -> None:
    if decision == "approve":
        _approve(pr, answers)
    else:
        close(pr, decision, _CLOSING_REPLIES[decision], answers)


def answer_comments(pr: OpenPullRequest) -> bool:
    """Carry out the commands in comments; True once one has been. A postponed one is tried again next time."""
    known = "`/touchstone approve` alone, or `close`, `reanalyze` or `revise` with your reason"
    refuse_once(pr, conversation.unknown_commands(pr.comments), f"That is not a command that I know. Write {known}.")
    asked = conversation.unanswered(pr.comments)
    for comment, decision in asked:
        try:
            if decision == "approve" and comment != asked[-1][0]:
                raise Blocked("superseded", "a later decision takes its place")
            if decision == "approve" and pr.untouched and comment not in pr.comments_on_head:
                raise Blocked("head-changed", "it was given before the last push; read that, and approve again")
            _decide(pr, decision, comment.id)
        except Postponed:
            raise
        except Blocked as refusal:
            text = f"Not approved:\n\n{sanitize.code_block(sanitize.shorten(str(refusal), _REFUSAL_CHARACTERS))}"
            pr.reply(text, "refuse", comment.id)
        else:
            return True
    return False


def refuse_once(pr: OpenPullRequest, comments: Sequence[Comment], text: str) -> None:
    refused = {note.answers for note in conversation.notes(pr.comments) if note.did == "refuse"}
    for comment in (comment for comment in comments if comment.id not in refused):
        pr.reply(text, "refuse", comment.id)


def withdraw(pr: OpenPullRequest, text: str) -> None:
    """Close it without declining its change. That is what the note of a reanalysis tells a later state."""
    close(pr, "reanalyze", text, _WITHDRAWN)


def close(pr: OpenPullRequest, how: Closing, text: str, answers: str | None = None) -> None:
    """Comment, then close. The comment goes first, as only its note shows later that Touchstone did the closing."""
    note = Note(did=how, head=pr.pull.head, answers=answers)
    pr.store.ledger.set_fact(_closing_key(pr), note.model_dump_json())
    conversation.say(pr.forge, pr.pull.number, text, note)
    _finish_closing(pr, how, note)


def finish_interrupted_closing(pr: OpenPullRequest) -> bool:
    begun = pr.store.ledger.fact(_closing_key(pr))
    if not begun or (note := Note.model_validate_json(begun)) not in conversation.notes(pr.comments):
        return False
    if how := conversation.closed_by_us(pr.comments, pr.pull.head):
        _finish_closing(pr, how, note)
    return how is not None


def _finish_closing(pr: OpenPullRequest, how: Closing, note: Note) -> None:
    store, is_withdrawn = pr.store, note.answers == _WITHDRAWN
    pr.forge.close_pull_request(pr.pull.number)
    with store.transaction():
        pr.record_decision("withdraw" if is_withdrawn else how)
        endings.record_ending(store.ledger, endings.closed(pr.finding, how, conversation.closing_reason(pr.comments)))
        store.ledger.set_fact(_closing_key(pr), "")
        if how == "reanalyze" and not is_withdrawn:
            _look_again(store, pr.finding)


def _look_again(store: Store, finding: FindingRecord) -> None:
    """An audit would not find what a shared rule or a campaign asked for."""
    if finding.assignment:
        store.assignments.reopen(finding.assignment)
    else:
        store.jobs.request(Job(loop=finding.loop))


def _closing_key(pr: OpenPullRequest) -> str:
    return f"closing:{pr.pull.number}"


def _approve(pr: OpenPullRequest, answers: str | None) -> None:
    forge, store, number = pr.forge, pr.store, pr.pull.number
    _check_approvable(pr)
    if pr.lineage.has_dropped_commits:
        cause = f"{pr.pull.url} holds commits that {pr.base.name} no longer has"
        raise Blocked("safety-gate", f"{cause}; approve it again once a wake has rebuilt it")
    _check_base_workflows(pr)
    updating.require_passing_gates(pr)
    # The gates take a while, and a forge marks a pull request ready whatever its head.
    pull = forge.pull_request(number)
    _check_approvable(replace(pr, pull=pull))
    forge.edit_pull_request(number, title=pull.title, body=pull.body, draft=False)
    pr.record_decision("approve")
    store.ledger.save_finding(replace(pr.finding, state="awaiting_checks", draft=False))
    forge.remove_label(number, store.repository.forge_settings.escalation_label)
    text = f"Approved at {pull.head[:12]}. The gates passed again, and it is ready to merge."
    conversation.say(forge, number, text, Note(did="approve", head=pull.head, answers=answers))


def _check_approvable(pr: PullRequestView) -> None:
    if pr.pull.state != "open" or not pr.pull.draft:
        raise Blocked("not-parked", f"{pr.pull.url} is not an open draft, so there is nothing to approve")
    if not pr.untouched:
        message = f"{pr.pull.url} has been pushed to since its review; mark it ready on the forge, or reanalyze it"
        raise Blocked("head-changed", message)


def _check_base_workflows(pr: PullRequestView) -> None:
    for name in pr.store.repository.forge_settings.required_workflows:
        state = pr.forge.check_state(name, pr.base.name)
        if state == "pending":
            raise Postponed("checks-pending", f'"{name}" is still running on {pr.base.name}; wait for it')
        if state != "success":
            raise Blocked("safety-gate", f'"{name}" has not passed on {pr.base.name}; approve again once it has')


class ReanalyzeRequest(NamedTuple):
    finding: FindingRecord
    pull: PullRequest
    comment: str


def _closed_findings(ledger: Ledger) -> list[FindingRecord]:
    return [finding for finding in ledger.findings("closed", "reaped") if finding.number]


def has_recently_closed(ledger: Ledger) -> bool:
    """Whether one was closed in the last week, so that a comment asking to reanalyze it is likely."""
    times = (datetime.fromisoformat(each.ended_at) for each in _closed_findings(ledger) if each.ended_at)
    return any(abs(clock.now() - ended) < _RECENT for ended in times)


def reanalyze_requests(store: Store, connect: Callable[[], ForgeReader]) -> tuple[list[ReanalyzeRequest], str]:
    """The unanswered requests, and a cursor to give to `mark_read` once all of them have been carried out."""
    closed = {
        each.number: each for each in _closed_findings(store.ledger) if each.loop in store.repository.settings.loop
    }
    cursor = store.ledger.fact(_CURSOR)
    pulls, next_cursor = connect().closed_with_news(cursor) if closed else ([], cursor or "")
    requests = []
    for pull in (pull for pull in pulls if pull.number in closed):
        comment = conversation.asking_to_reanalyze(connect().comments(pull.number))
        if comment and store.ledger.fact(f"reanalyzed:{pull.number}") != comment.id:
            requests.append(ReanalyzeRequest(closed[pull.number], pull, comment.id))
    return requests, next_cursor


def mark_read(ledger: Ledger, cursor: str) -> None:
    if cursor != (ledger.fact(_CURSOR) or ""):
        ledger.set_fact(_CURSOR, cursor)


def reanalyze_closed(
    store: Store, forge: ForgeWriter, finding: FindingRecord, pull: PullRequest | None, answers: str | None = None
) -> None:
    """Forget the finding and queue an audit. We reply last, so that a refused reply cannot cause a second audit."""
    with store.transaction():
        store.ledger.append(Decided(finding.loop, finding.id, "reanalyze"))
        store.ledger.save_finding(replace(finding, memory="forgotten"))
        _look_again(store, finding)
        if pull and answers:
            store.ledger.set_fact(f"reanalyzed:{pull.number}", answers)
    if pull:
        text = "The loop will look again at the default branch as it is now, and may propose this change again."
        conversation.say(forge, pull.number, text, Note(did="reanalyze", head=pull.head, answers=answers))


def delete_branch(
    store: Store, forge: Forge, base: DefaultBranch, finding: FindingRecord, open_pulls: list[PullRequest]
) -> None:
    """Delete an ended pull request's branch, unless someone has pushed to it or another pull request uses it."""
    settings = store.repository.settings.loop.get(finding.loop)
    keep = finding.state == "merged" and settings is not None and not settings.auto_merge_delete_branch
    in_use = any(pull.branch == finding.branch and pull.number != finding.number for pull in open_pulls)
    if finding.branch and finding.head and not keep and not in_use:
        try:
            _delete_if_ours(forge.remote(), base, finding.branch, finding.head)
        except TouchstoneError as error:
            if error.code != "push-rejected":
                raise
            log.warning("%s: the forge keeps the branch %s: %s", finding.loop, finding.branch, error)
    endings.mark_cleaned_up(store.ledger, finding)


def _delete_if_ours(remote: Remote, base: DefaultBranch, branch: str, published: str) -> None:
    mirror = base.mirror
    if not mirror.delete_branch(remote, branch, published):
        tip = mirror.fetch(remote, f"refs/heads/{branch}", HEAD_REF)
        if tip and Lineage(mirror, remote, published, tip, base.commit).is_ours:
            mirror.delete_branch(remote, branch, tip)
