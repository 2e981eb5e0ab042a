"""Says on a pull request why a follow-up changed nothing, or why it waits. The publish stage answers the others."""

import logging
from collections.abc import Callable

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.core.job import FollowUp, Job, Revise
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.core.run_state import Ending, Verified
from touchstone.core.slots import TRIES
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.conversation import Note
from touchstone.pipeline.history.follow_ups import FollowUps
from touchstone.ports.forge import Forge
from touchstone.state.holds import FORGE
from touchstone.state.store import Store

log = logging.getLogger(__name__)
_KILLED = "interrupted"
_WHY = {
    "nothing-found": "the agent made no change",
    "safety-gate": "the new change did not pass its checks",
    "proof-required": "the new change has no proof",
    "branch-taken": "a person pushed to the branch meanwhile",
    "engine-timeout": "the agent ran out of time",
    "engine-failed": "the agent failed",
    "budget-exceeded": "the agent reached its spending limit",
    "budget-spent": "the budget is spent",
    _KILLED: "the run was stopped before it ended",
}
_REPAIRS = {"checks-failed": "repair the failing checks", "conflict": "resolve the conflict"}


def owed(store: Store) -> list[FindingRecord]:
    """The open pull requests whose latest follow-up has yet to be answered."""
    return [finding for finding in store.ledger.findings(*OPEN_STATES) if _is_owed(store, finding)]


def send_owed(store: Store, connect: Callable[[], Forge]) -> None:
    """Sends the answers just after a follow-up.

    If the forge fails, the next pass over the pull requests tries again.
    """
    for finding in () if store.schedule.hold(FORGE) else owed(store):
        try:
            send_if_owed(store, connect(), finding)
        except TouchstoneError as error:
            log.warning("%s: could not yet answer on %s: %s", finding.loop, finding.url, error)


def send_if_owed(store: Store, forge: Forge, finding: FindingRecord) -> None:
    if not _is_owed(store, finding):
        return
    record, head = FollowUps.of(store.ledger, finding), finding.head or ""
    assert record.latest and finding.number
    follow_up, ending = record.latest.follow_up, record.latest.ending or Ending(reason=_KILLED, detail="")
    if record.unanswered_tries:
        text = _failure(follow_up, ending)
        note = Note(did="fail", head=head, answers=follow_up.seen, requested=follow_up.is_requested)
    else:
        text = f"This has to wait{_because(ending)}. Touchstone tries again at each wake."
        note = Note(did="wait", head=head, answers=follow_up.request)
    if note not in conversation.notes(forge.comments(finding.number)):
        conversation.say(forge, finding.number, text, note)
    with store.transaction():
        record.save(store.ledger, answered=True, told_to_wait=follow_up.request or record.latest.told_to_wait)
        if record.unanswered_tries:
            store.jobs.drop_saved(_job(finding))
            store.jobs.drop_request(_job(finding))


def is_being_published(store: Store, finding: FindingRecord) -> bool:
    return isinstance(store.jobs.saved(_job(finding)), Verified)


def is_under_way(store: Store, finding: FindingRecord) -> bool:
    """Whether a follow-up has work saved that a later run will go on with."""
    job, record = _job(finding), FollowUps.of(store.ledger, finding)
    if (saved := store.jobs.saved(job)) is None:
        return False
    if isinstance(saved, Verified) or store.jobs.request_for(job):
        return True
    loop, requested = store.repository.loop(finding.loop), saved.job.follow_up and saved.job.follow_up.is_requested
    repairs_left = loop.settings.max_follow_ups - (finding.follow_ups - record.revisions)
    return (
        record.unanswered_tries < TRIES and (loop.max_revisions - record.revisions if requested else repairs_left) > 0
    )


def _is_owed(store: Store, finding: FindingRecord) -> bool:
    record = FollowUps.of(store.ledger, finding)
    if record.latest is None or record.latest.answered or not (record.unanswered_tries or record.latest.ending):
        return False
    may_write = finding.loop in store.repository.settings.loop and store.may_write_for(finding.loop)
    return may_write and not is_under_way(store, finding)


def _failure(follow_up: FollowUp, ending: Ending) -> str:
    if follow_up.is_requested:
        first, last = f"Nothing was changed{_because(ending)}.", "Ask again to have it try once more."
    else:
        first = f"Touchstone tried to {_REPAIRS[follow_up.cause]}, and changed nothing{_because(ending)}."
        last = "It tries again while a repair is left. You can also push a fix, or comment `/touchstone revise`."
    return "\n\n".join(filter(None, (first, ending.detail and sanitize.code_block(ending.detail), last)))


def _because(ending: Ending) -> str:
    why = f", as {_WHY[ending.reason]}" if ending.reason in _WHY else ""
    return f"{why} ({sanitize.code_span(ending.reason)})"


def _job(finding: FindingRecord) -> Job:
    """All follow-ups of a pull request have one key, whatever their cause."""
    return Job(
        loop=finding.loop, work=Revise(follow_up=FollowUp(finding=finding.id, loop=finding.loop, cause="conflict"))
    )
