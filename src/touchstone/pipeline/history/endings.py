"""Records that a pull request was merged or closed, and lists those whose branch has yet to be deleted."""

from dataclasses import replace
from datetime import UTC, datetime

from touchstone.core.outcomes import FindingRecord, FindingState
from touchstone.pipeline.history.conversation import Closing
from touchstone.state.ledger import Ledger
from touchstone.system import clock

_AWAITING_CLEANUP = "untidied-findings"


def merged(finding: FindingRecord, at: datetime | None = None) -> FindingRecord:
    return _ended(finding, "merged", at)


def closed(
    finding: FindingRecord, how: Closing | None, rejection: str | None, at: datetime | None = None
) -> FindingRecord:
    """The finding as closed. `how` is None when a person closed it on the forge."""
    ended = _ended(finding, "reaped" if how == "reap" else "closed", at)
    if how == "reanalyze":
        return replace(ended, memory="forgotten")
    if how == "close" and finding.memory == "forgotten":
        ended = replace(ended, memory=None)
    return ended if how == "reap" else replace(ended, rejection=rejection or finding.rejection)


def record_ending(ledger: Ledger, finding: FindingRecord) -> None:
    ledger.set_fact(_AWAITING_CLEANUP, " ".join(sorted({*_ids(ledger), finding.id})))
    ledger.save_finding(finding)


def awaiting_cleanup(ledger: Ledger) -> list[FindingRecord]:
    found = filter(None, map(ledger.finding, _ids(ledger)))
    return [finding for finding in found if finding.state in ("merged", "closed", "reaped")]


def mark_cleaned_up(ledger: Ledger, finding: FindingRecord) -> None:
    ledger.set_fact(_AWAITING_CLEANUP, " ".join(other for other in _ids(ledger) if other != finding.id))


def _ended(finding: FindingRecord, state: FindingState, at: datetime | None) -> FindingRecord:
    """`at` is the forge's time. If that is in the future, the present time is used."""
    now = clock.now()
    ended_at = finding.ended_at or min(at or now, now).astimezone(UTC).isoformat()
    return replace(finding, state=state, waiting_for=None, trouble=None, ended_at=ended_at)


def _ids(ledger: Ledger) -> list[str]:
    return (ledger.fact(_AWAITING_CLEANUP) or "").split()
