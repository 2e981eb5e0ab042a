"""What is left to do once a pull request has ended: delete its branch, and answer `/touchstone reanalyze`."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from touchstone.core.errors import TouchstoneError
from touchstone.core.events import Decided
from touchstone.core.job import Job
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.conversation import Note
from touchstone.pipeline.history.lineage import Lineage
from touchstone.ports.forge import Forge, ForgeReader, ForgeWriter, PullRequest
from touchstone.state.ledger import Ledger
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.git import Remote
from touchstone.worker.pull_requests.open_pull_request import FETCHED_REF, DefaultBranch

log = logging.getLogger(__name__)
_CURSOR = "closed-pull-requests-read"
_RECENT = timedelta(days=7)


class ReanalyzeRequest(NamedTuple):
    finding: FindingRecord
    pull: PullRequest
    comment: str


def _closed_findings(ledger: Ledger) -> list[FindingRecord]:
    return [finding for finding in ledger.findings("closed", "reaped") if finding.number]


def has_recent(ledger: Ledger) -> bool:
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


def reanalyze(
    store: Store, forge: ForgeWriter, finding: FindingRecord, pull: PullRequest | None, answers: str | None = None
) -> None:
    """Forget the finding and queue an audit. We reply last, so that a refused reply cannot cause a second audit."""
    with store.transaction():
        store.ledger.append(Decided(finding.loop, finding.id, "reanalyze"))
        store.ledger.save_finding(replace(finding, memory="forgotten"))
        store.jobs.request(Job(loop=finding.loop))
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
        tip = mirror.fetch(remote, f"refs/heads/{branch}", FETCHED_REF)
        if tip and Lineage(mirror, remote, published, tip, base.commit).is_ours:
            mirror.delete_branch(remote, branch, tip)
