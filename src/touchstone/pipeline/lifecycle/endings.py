"""Records that a pull request has ended, and keeps its branch in mind until that is cleared away."""

from dataclasses import replace

from touchstone.pipeline.lifecycle.conversation import Closing
from touchstone.state.ledger import FindingRecord, Ledger

_UNTIDIED = "untidied-findings"


def closed(finding: FindingRecord, how: Closing | None, rejection: str | None) -> FindingRecord:
    """With no `how`, a person closed it on the forge."""
    ended = replace(finding, state="reaped" if how == "reap" else "closed", waiting_for=None)
    if how == "reanalyze":
        return replace(ended, memory="forgotten")
    if how == "close" and finding.memory == "forgotten":
        ended = replace(ended, memory=None)
    return ended if how == "reap" else replace(ended, rejection=rejection or finding.rejection)


def record_ending(ledger: Ledger, finding: FindingRecord) -> None:
    ledger.set_fact(_UNTIDIED, " ".join(sorted({*_ids(ledger), finding.id})))
    ledger.save_finding(finding)


def untidied(ledger: Ledger) -> list[FindingRecord]:
    found = filter(None, map(ledger.finding, _ids(ledger)))
    return [finding for finding in found if finding.state in ("merged", "closed", "reaped")]


def mark_tidied(ledger: Ledger, finding: FindingRecord) -> None:
    ledger.set_fact(_UNTIDIED, " ".join(other for other in _ids(ledger) if other != finding.id))


def _ids(ledger: Ledger) -> list[str]:
    return (ledger.fact(_UNTIDIED) or "").split()
