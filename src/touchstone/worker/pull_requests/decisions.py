"""Carries out a decision on a pull request, whether it came from `resume`, from a comment or from reaping."""

from collections.abc import Sequence
from dataclasses import replace

from touchstone.core import sanitize
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.events import Decided
from touchstone.core.job import Job
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.conversation import Closing, Decision, Note
from touchstone.ports.forge import Comment, PullRequest
from touchstone.state.ledger import Ledger
from touchstone.worker.pull_requests import recheck
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, Site

_CLOSING_WORDS = {
    "close": "Closed as asked. This change will not be proposed again.",
    "reanalyze": "Closed as asked. The loop will look again at the default branch as it is now.",
}
_REFUSAL_CHARACTERS = 4_000


def decide(case: OpenPullRequest, decision: Decision, answers: str | None = None) -> None:
    if decision == "approve":
        _approve(case, answers)
    else:
        close(case, decision, _CLOSING_WORDS[decision], answers)


def answer_comments(case: OpenPullRequest) -> bool:
    """True once one has changed the pull request. A decision that must wait stays unanswered until it can be made."""
    known = "`/touchstone approve` alone, or `close`, `reanalyze` or `revise` with your reason"
    refuse_once(case, conversation.unclear(case.comments), f"That is not a command that I know. Write {known}.")
    asked = conversation.unanswered(case.comments)
    for comment, decision in asked:
        try:
            if decision == "approve" and comment != asked[-1][0]:
                raise Blocked("superseded", "a later decision takes its place")
            if decision == "approve" and case.untouched and comment not in case.comments_on_head:
                raise Blocked("head-changed", "it was given before the last push; read that, and approve again")
            decide(case, decision, comment.id)
        except Postponed:
            raise
        except Blocked as refusal:
            words = f"Not approved:\n\n{sanitize.code_block(sanitize.shorten(str(refusal), _REFUSAL_CHARACTERS))}"
            note = Note(did="refuse", head=case.pull.head, answers=comment.id)
            conversation.say(case.site.forge, case.pull.number, words, note)
        else:
            return True
    return False


def reanalyze_closed(site: Site, finding: FindingRecord, pull: PullRequest | None, answers: str | None = None) -> None:
    """The ledger has the request as met, so a forge that refuses our answer cannot cause a second audit."""
    store = site.store
    with store.transaction():
        store.ledger.append(Decided(finding.loop, finding.id, "reanalyze"))
        store.ledger.save_finding(replace(finding, memory="forgotten"))
        store.jobs.request(Job(loop=finding.loop))
        if pull and answers:
            store.ledger.set_fact(f"reanalyzed:{pull.number}", answers)
    if pull:
        words = "The loop will look again at the default branch as it is now, and may propose this change again."
        conversation.say(site.forge, pull.number, words, Note(did="reanalyze", head=pull.head, answers=answers))


def has_reanalyzed(ledger: Ledger, pull: PullRequest, request: str) -> bool:
    return ledger.fact(f"reanalyzed:{pull.number}") == request


def refuse_once(case: OpenPullRequest, comments: Sequence[Comment], words: str) -> None:
    refused = {note.answers for note in conversation.notes(case.comments) if note.did == "refuse"}
    for comment in (comment for comment in comments if comment.id not in refused):
        note = Note(did="refuse", head=case.pull.head, answers=comment.id)
        conversation.say(case.site.forge, case.pull.number, words, note)


def close(case: OpenPullRequest, how: Closing, words: str, answers: str | None = None) -> None:
    """The note goes first: once it is closed, only that tells our doing from a person's."""
    note = Note(did=how, head=case.pull.head, answers=answers)
    case.site.store.ledger.set_fact(_closing(case), note.model_dump_json())
    conversation.say(case.site.forge, case.pull.number, words, note)
    _finish_closing(case, how)


def finish_interrupted_closing(case: OpenPullRequest) -> bool:
    begun = case.site.store.ledger.fact(_closing(case))
    if not begun or Note.model_validate_json(begun) not in conversation.notes(case.comments):
        return False
    if how := conversation.closed_by_us(case.comments, case.pull.head):
        _finish_closing(case, how)
    return how is not None


def _finish_closing(case: OpenPullRequest, how: Closing) -> None:
    store = case.site.store
    case.site.forge.close_pull_request(case.pull.number)
    with store.transaction():
        store.ledger.append(Decided(case.finding.loop, case.finding.id, how))
        endings.record_ending(store.ledger, endings.closed(case.finding, how, conversation.last_words(case.comments)))
        store.ledger.set_fact(_closing(case), "")
        if how == "reanalyze":
            store.jobs.request(Job(loop=case.finding.loop))


def _closing(case: OpenPullRequest) -> str:
    return f"closing:{case.pull.number}"


def _approve(case: OpenPullRequest, answers: str | None) -> None:
    forge, store, number = case.site.forge, case.site.store, case.pull.number
    _check_parked(case)
    if case.lineage.has_strays:
        cause = f"{case.pull.url} holds commits that {case.site.base_branch} no longer has"
        raise Blocked("safety-gate", f"{cause}; approve it again once a wake has rebuilt it")
    _check_health(case.site)
    recheck.require_passing_gates(case)
    # The gates take a while, and a forge marks a pull request ready whatever its head.
    pull = forge.pull_request(number)
    _check_parked(replace(case, pull=pull))
    forge.edit_pull_request(number, title=pull.title, body=pull.body, draft=False)
    store.ledger.append(Decided(case.finding.loop, case.finding.id, "approve"))
    store.ledger.save_finding(replace(case.finding, state="awaiting_checks", draft=False))
    forge.remove_label(number, store.repository.forge_settings.escalation_label)
    words = f"Approved at {pull.head[:12]}. The gates passed again, and it is ready to merge."
    conversation.say(forge, number, words, Note(did="approve", head=pull.head, answers=answers))


def _check_parked(case: OpenPullRequest) -> None:
    if case.pull.state != "open" or not case.pull.draft:
        raise Blocked("not-parked", f"{case.pull.url} is not an open draft, so there is nothing to approve")
    if not case.untouched:
        message = f"{case.pull.url} has been pushed to since its review; mark it ready on the forge, or reanalyze it"
        raise Blocked("head-changed", message)


def _check_health(site: Site) -> None:
    for name in site.store.repository.forge_settings.required_workflows:
        state = site.forge.check_state(name, site.base_branch)
        if state == "pending":
            raise Postponed("checks-pending", f'"{name}" is still running on {site.base_branch}; wait for it')
        if state != "success":
            raise Blocked("safety-gate", f'"{name}" has not passed on {site.base_branch}; approve again once it has')
