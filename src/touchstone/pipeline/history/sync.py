"""Brings the ledger up to date with the forge, which it only reads."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile

from touchstone.core import sanitize
from touchstone.core.conventions.branches import is_branch_of
from touchstone.core.errors import TouchstoneError
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.lineage import is_ancestor, is_commit_id
from touchstone.ports.forge import Comment, ForgeReader, PullRequest
from touchstone.ports.marker import Marker, finding_record, marker_in, marker_of, state_of
from touchstone.state.ledger import Ledger
from touchstone.system.changes import Changes, fingerprint_of
from touchstone.system.mirror import Mirror

_NEWEST_SEEN = "newest-pull-request"
_MAX_PULL_REQUESTS = 5_000
_STILL_OPEN = "open-under-another-account"
_NAME = re.compile(r"[\w.-]{1,100}")
_TITLE_CHARACTERS = 120


def sync_ledger(forge: ForgeReader, mirror: Mirror, ledger: Ledger) -> list[PullRequest]:
    """Update the ledger's findings from their pull requests. Returns every open pull request, whoever opened it."""
    open_pulls = {pull.number: pull for pull in forge.open_pull_requests()}
    for finding in ledger.findings(*OPEN_STATES):
        assert finding.number
        pull = open_pulls.get(finding.number) or unless_deleted(forge, finding.number)
        now = _updated(finding, pull, forge) if pull else endings.closed(finding, None, None)
        if pull and now.state == "closed" and _closed_with_its_base(pull, forge):
            now = replace(now, memory="forgotten")
        if now.state in OPEN_STATES:
            ledger.save_finding(now)
        else:
            endings.record_ending(ledger, now)
    # Another host, or this one before it lost its state, may have opened some.
    seen = int(ledger.fact(_NEWEST_SEEN) or 0)
    unseen = list(takewhile(lambda pull: pull.number > seen, islice(forge.newest_pull_requests(), _MAX_PULL_REQUESTS)))
    pulls = {pull.number: pull for pull in (*reversed(unseen), *open_pulls.values())}
    for pull in pulls.values():
        _record_own(pull, forge, ledger)
    ended = (unless_deleted(forge, number) for number in _open_elsewhere(ledger) if number not in pulls)
    _sync_other_accounts(pulls | {pull.number: pull for pull in ended if pull}, forge, mirror, ledger)
    if unseen:
        ledger.set_fact(_NEWEST_SEEN, str(unseen[0].number))
    ledger.note_listed()
    return list(open_pulls.values())


def _closed_with_its_base(pull: PullRequest, forge: ForgeReader) -> bool:
    """Whether the forge closed it because its base branch was deleted, which is not a rejection."""
    return not forge.has_branch(pull.base) and not conversation.closed_by_us(forge.comments(pull.number), pull.head)


def _record_own(pull: PullRequest, forge: ForgeReader, ledger: Ledger) -> None:
    marker = marker_of(pull)
    if marker is None:
        return
    found, known = finding_record(pull, marker), ledger.finding(marker.finding)
    if known and known.number == pull.number:
        if pull.state != "closed":
            ledger.save_finding(_updated(known, pull, forge))
    elif known is None or (known.number or 0) < pull.number:
        now = _updated(_inheriting(found, known) if known else found, pull, forge)
        # After a lost state, every old pull request is unknown, and their branches were deleted long ago.
        if known and now.state not in OPEN_STATES:
            endings.record_ending(ledger, now)
        else:
            ledger.save_finding(now)


def _inheriting(found: FindingRecord, known: FindingRecord) -> FindingRecord:
    """Carry a finding's history over to its newer pull request. "Forgotten" ends here, so a new rejection counts."""
    memory = None if known.number and known.memory == "forgotten" else known.memory
    return replace(
        found,
        memory=memory,
        mergeable_commit=known.mergeable_commit,
        follow_ups=max(found.follow_ups, known.follow_ups),
    )


def _updated(known: FindingRecord, pull: PullRequest, forge: ForgeReader) -> FindingRecord:
    ended_at = known.ended_at if known.state == pull.state else None
    now = replace(known, state=state_of(pull), draft=pull.draft, ended_at=ended_at)
    if marker := marker_of(pull):
        now = _with_revision(now, finding_record(pull, marker), pull)
    if pull.state == "closed":
        return _closed(now, pull, forge.comments(pull.number))
    return endings.merged(now, pull.ended_at) if pull.state == "merged" else now


def _with_revision(known: FindingRecord, marked: FindingRecord, pull: PullRequest) -> FindingRecord:
    """Take up a revision that the marker names. Just after our own push, the marker is older than the ledger."""
    counted = replace(known, follow_ups=max(known.follow_ups, marked.follow_ups))
    if marked.head == known.head or (marked.head != pull.head and marked.follow_ups <= known.follow_ups):
        return counted
    return replace(
        counted,
        head=marked.head,
        risk=marked.risk,
        proof=marked.proof,
        fingerprint=marked.fingerprint,
        faulty=marked.faulty,
    )


def unless_deleted(forge: ForgeReader, number: int) -> PullRequest | None:
    """The pull request, or None if the forge denies it. Call this after a listing has shown that the token works."""
    try:
        return forge.pull_request(number)
    except TouchstoneError as error:
        if error.code != "forge-denied":
            raise
        return None


def _open_elsewhere(ledger: Ledger) -> list[int]:
    """The numbers of other accounts' Touchstone pull requests that were open when last seen."""
    return list(json.loads(ledger.fact(_STILL_OPEN) or "[]"))


def _sync_other_accounts(pulls: Mapping[int, PullRequest], forge: ForgeReader, mirror: Mirror, ledger: Ledger) -> None:
    """Record what became of the changes that Touchstone proposed under another account.

    Anyone can write a marker, so the record comes from the commit that it names, which took write access to push.
    Only ended pull requests are recorded, so none of them is ever merged, repaired or deleted.
    """
    marked = [
        (pull, marker) for _, pull in sorted(pulls.items(), reverse=True) if (marker := _other_accounts_marker(pull))
    ]
    ended = [(pull, marker) for pull, marker in marked if pull.state != "open" and _is_unknown(marker, ledger)]
    _fetch([pull for pull, _ in ended], forge, mirror)
    for pull, marker in ended:
        if _is_unknown(marker, ledger) and (found := _from_commit(pull, marker, mirror)):
            ledger.save_finding(_as_ended(found, pull, forge))
    if (still_open := [pull.number for pull, _ in marked if pull.state == "open"]) != _open_elsewhere(ledger):
        ledger.set_fact(_STILL_OPEN, json.dumps(still_open))


def _other_accounts_marker(pull: PullRequest) -> Marker | None:
    marker = marker_in(pull.body) if pull.internal and not pull.ours else None
    if marker is None or not is_branch_of(pull.branch, marker.finding):
        return None
    plain = is_commit_id(marker.commit) and _NAME.fullmatch(marker.loop) and _NAME.fullmatch(marker.finding)
    return marker if plain else None


def _is_unknown(marker: Marker, ledger: Ledger) -> bool:
    known = ledger.finding(marker.finding)
    return known is None or known.state in ("failed", "shadowed")


def _fetch(pulls: Sequence[PullRequest], forge: ForgeReader, mirror: Mirror) -> None:
    if lacking := mirror.lacks([pull.head for pull in pulls]):
        mirror.fetch_objects(forge.remote(), [forge.head_ref(pull) for pull in pulls if pull.head in lacking])


def _from_commit(pull: PullRequest, marker: Marker, mirror: Mirror) -> FindingRecord | None:
    parent = mirror.resolve(f"{marker.commit}^")
    if parent is None or not is_ancestor(mirror, marker.commit, pull.head):
        return None
    message = mirror.message(marker.commit).splitlines()
    if f"Touchstone-Finding: {marker.finding}" not in message:
        return None
    fingerprint = fingerprint_of(Changes(mirror, parent, mirror.tree_of(marker.commit)))
    title = sanitize.line(message[0], _TITLE_CHARACTERS)
    return replace(finding_record(pull, marker), title=title, fingerprint=fingerprint, proof=None)


def _as_ended(found: FindingRecord, pull: PullRequest, forge: ForgeReader) -> FindingRecord:
    if pull.state == "merged":
        return endings.merged(found, pull.ended_at)
    comments = [replace(each, ours=each.ours or each.author == pull.author) for each in forge.comments(pull.number)]
    return _closed(found, pull, comments)


def _closed(found: FindingRecord, pull: PullRequest, comments: Sequence[Comment]) -> FindingRecord:
    how = conversation.closed_by_us(comments, pull.head)
    return endings.closed(found, how, conversation.closing_reason(comments), pull.ended_at)
