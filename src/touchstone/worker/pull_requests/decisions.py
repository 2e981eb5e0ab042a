"""Carries out a decision on a pull request, whether it came from `resume`, from a comment or from reaping."""

from collections.abc import Sequence
from dataclasses import replace

from touchstone.core import sanitize
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.run_state import Task
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.conversation import Closing, Decision, Note
from touchstone.ports.forge import PullRequest, Remark
from touchstone.state.ledger import FindingRecord, Ledger
from touchstone.worker.pull_requests import recheck
from touchstone.worker.pull_requests.open_pull_request import Case, Site

_CLOSING_WORDS = {
    "close": "Closed as asked. This change will not be proposed again.",
    "reanalyze": "Closed as asked. The loop will look again at the default branch as it is now.",
}
_REFUSAL_CHARACTERS = 4_000


def decide(case: Case, decision: Decision, answers: str | None = None) -> None:
    if decision == "approve":
        _approve(case, answers)
    else:
        close(case, decision, _CLOSING_WORDS[decision], answers)


def answer_comments(case: Case) -> bool:
    """True once one has changed the pull request. A decision that must wait stays unanswered until it can be made."""
    known = "`/touchstone approve` alone, or `close`, `reanalyze` or `revise` with your reason"
    refuse_once(case, conversation.unclear(case.remarks), f"That is not a command that I know. Write {known}.")
    asked = conversation.unanswered(case.remarks)
    for remark, decision in asked:
        try:
            if decision == "approve" and remark != asked[-1][0]:
                raise Blocked("superseded", "a later decision takes its place")
            if decision == "approve" and case.untouched and remark not in case.remarks_on_head:
                raise Blocked("head-changed", "it was given before the last push; read that, and approve again")
            decide(case, decision, remark.id)
        except Postponed:
            raise
        except Blocked as refusal:
            words = f"Not approved:\n\n{sanitize.code_block(sanitize.shorten(str(refusal), _REFUSAL_CHARACTERS))}"
            note = Note(did="refuse", head=case.pull.head, answers=remark.id)
            conversation.say(case.site.forge, case.pull.number, words, note)
        else:
            return True
    return False


def reanalyze_closed(site: Site, finding: FindingRecord, pull: PullRequest | None, answers: str | None = None) -> None:
    """The ledger has the request as met, so a forge that refuses our answer cannot cause a second audit."""
    desk = site.desk
    with desk.database.transaction():
        desk.ledger.append("decision", finding.loop, finding.id, decision="reanalyze")
        desk.ledger.save_finding(replace(finding, memory="forgotten"))
        desk.docket.request(Task(loop=finding.loop))
        if pull and answers:
            desk.ledger.set_fact(f"reanalyzed:{pull.number}", answers)
    if pull:
        words = "The loop will look again at the default branch as it is now, and may propose this change again."
        conversation.say(site.forge, pull.number, words, Note(did="reanalyze", head=pull.head, answers=answers))


def has_reanalyzed(ledger: Ledger, pull: PullRequest, request: str) -> bool:
    return ledger.fact(f"reanalyzed:{pull.number}") == request


def refuse_once(case: Case, remarks: Sequence[Remark], words: str) -> None:
    refused = {note.answers for note in conversation.notes(case.remarks) if note.did == "refuse"}
    for remark in (remark for remark in remarks if remark.id not in refused):
        note = Note(did="refuse", head=case.pull.head, answers=remark.id)
        conversation.say(case.site.forge, case.pull.number, words, note)


def close(case: Case, how: Closing, words: str, answers: str | None = None) -> None:
    """The note goes first: once it is closed, only that tells our doing from a person's."""
    note = Note(did=how, head=case.pull.head, answers=answers)
    case.site.desk.ledger.set_fact(_closing(case), note.model_dump_json())
    conversation.say(case.site.forge, case.pull.number, words, note)
    _finish_closing(case, how)


def finish_interrupted_closing(case: Case) -> bool:
    begun = case.site.desk.ledger.fact(_closing(case))
    if not begun or Note.model_validate_json(begun) not in conversation.notes(case.remarks):
        return False
    if how := conversation.closed_by_us(case.remarks, case.pull.head):
        _finish_closing(case, how)
    return how is not None


def _finish_closing(case: Case, how: Closing) -> None:
    desk = case.site.desk
    case.site.forge.close_pull_request(case.pull.number)
    with desk.database.transaction():
        desk.ledger.append("decision", case.finding.loop, case.finding.id, decision=how)
        endings.record_ending(desk.ledger, endings.closed(case.finding, how, conversation.last_words(case.remarks)))
        desk.ledger.set_fact(_closing(case), "")
        if how == "reanalyze":
            desk.docket.request(Task(loop=case.finding.loop))


def _closing(case: Case) -> str:
    return f"closing:{case.pull.number}"


def _approve(case: Case, answers: str | None) -> None:
    forge, desk, number = case.site.forge, case.site.desk, case.pull.number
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
    desk.ledger.append("decision", case.finding.loop, case.finding.id, decision="approve")
    desk.ledger.save_finding(replace(case.finding, state="awaiting_checks", draft=False))
    forge.remove_label(number, desk.repository.forge_settings.escalation_label)
    words = f"Approved at {pull.head[:12]}. The gates passed again, and it is ready to merge."
    conversation.say(forge, number, words, Note(did="approve", head=pull.head, answers=answers))


def _check_parked(case: Case) -> None:
    if case.pull.state != "open" or not case.pull.draft:
        raise Blocked("not-parked", f"{case.pull.url} is not an open draft, so there is nothing to approve")
    if not case.untouched:
        message = f"{case.pull.url} has been pushed to since its review; mark it ready on the forge, or reanalyze it"
        raise Blocked("head-changed", message)


def _check_health(site: Site) -> None:
    for name in site.desk.repository.forge_settings.required_workflows:
        state = site.forge.check_state(name, site.base_branch)
        if state == "pending":
            raise Postponed("checks-pending", f'"{name}" is still running on {site.base_branch}; wait for it')
        if state != "success":
            raise Blocked("safety-gate", f'"{name}" has not passed on {site.base_branch}; approve again once it has')
