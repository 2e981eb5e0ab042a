"""Finds the comments that ask to reanalyze a pull request which is already closed."""

from datetime import datetime, timedelta
from typing import NamedTuple

from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history import conversation
from touchstone.ports.forge import PullRequest
from touchstone.state.ledger import Ledger
from touchstone.system import clock
from touchstone.worker.pull_requests import decisions
from touchstone.worker.pull_requests.open_pull_request import Site

_CURSOR = "closed-pull-requests-read"
_RECENT = timedelta(days=7)


class Request(NamedTuple):
    finding: FindingRecord
    pull: PullRequest
    comment: str


def closed_findings(ledger: Ledger) -> list[FindingRecord]:
    return [finding for finding in ledger.findings("closed", "reaped") if finding.number]


def are_likely(ledger: Ledger) -> bool:
    endings = (datetime.fromisoformat(each.ended_at) for each in closed_findings(ledger) if each.ended_at)
    return any(abs(clock.now() - ended) < _RECENT for ended in endings)


def find(site: Site) -> tuple[list[Request], str]:
    """Only reads. Give the cursor to `mark_read` once every request has been met."""
    store = site.store
    closed = {
        each.number: each for each in closed_findings(store.ledger) if each.loop in store.repository.settings.loop
    }
    cursor = store.ledger.fact(_CURSOR)
    pulls, following = site.forge.closed_with_news(cursor) if closed else ([], cursor or "")
    requests = []
    for pull in (pull for pull in pulls if pull.number in closed):
        comment = conversation.asking_to_reanalyze(site.forge.comments(pull.number))
        if comment and not decisions.has_reanalyzed(store.ledger, pull, comment.id):
            requests.append(Request(closed[pull.number], pull, comment.id))
    return requests, following


def mark_read(ledger: Ledger, cursor: str) -> None:
    if cursor != (ledger.fact(_CURSOR) or ""):
        ledger.set_fact(_CURSOR, cursor)
