"""Learns what became of the changes that Touchstone proposed under another account.

Anyone can write a marker, so it only names a commit. What is remembered comes from that commit, which took
write access to push. Only ended pull requests are learnt, so none of them is ever merged, repaired or deleted.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from touchstone.core import sanitize
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.analyze.repeats import fingerprint_of
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.lineage import is_ancestor, is_commit_id
from touchstone.ports.forge import BRANCH_PREFIX, ForgeReader, PullRequest
from touchstone.ports.marker import Marker, finding_record, marker_in
from touchstone.state.ledger import Ledger
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

_STILL_OPEN = "open-under-another-account"
_NAME = re.compile(r"[\w.-]{1,100}")
_TITLE_CHARACTERS = 120


def awaited(ledger: Ledger) -> list[int]:
    """Those that were open when last seen."""
    return list(json.loads(ledger.fact(_STILL_OPEN) or "[]"))


def learn_from(pulls: Mapping[int, PullRequest], forge: ForgeReader, mirror: Mirror, ledger: Ledger) -> None:
    claims = [(pull, marker) for _, pull in sorted(pulls.items(), reverse=True) if (marker := _claim(pull))]
    ended = [(pull, marker) for pull, marker in claims if pull.state != "open" and _is_news(marker, ledger)]
    _fetch([pull for pull, _ in ended], forge, mirror)
    for pull, marker in ended:
        if _is_news(marker, ledger) and (found := _from_commit(pull, marker, mirror)):
            ledger.save_finding(_as_ended(found, pull, forge))
    if (still_open := [pull.number for pull, _ in claims if pull.state == "open"]) != awaited(ledger):
        ledger.set_fact(_STILL_OPEN, json.dumps(still_open))


def _claim(pull: PullRequest) -> Marker | None:
    marker = marker_in(pull.body) if pull.internal and not pull.ours else None
    if marker is None or not pull.branch.startswith(f"{BRANCH_PREFIX}fix-{marker.finding}"):
        return None
    plain = is_commit_id(marker.commit) and _NAME.fullmatch(marker.loop) and _NAME.fullmatch(marker.finding)
    return marker if plain else None


def _is_news(marker: Marker, ledger: Ledger) -> bool:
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
    how = conversation.closed_by_us(comments, pull.head)
    return endings.closed(found, how, conversation.last_words(comments), pull.ended_at)
