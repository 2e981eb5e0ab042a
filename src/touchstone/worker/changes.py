"""A repository's changes as the dashboard shows them: each one's description, and what has become of it."""

import re
from contextlib import suppress

from touchstone.core.errors import TouchstoneError
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.report import RunSummary
from touchstone.core.run_state import Verified
from touchstone.pipeline.description import describe, shown_diff, with_facts
from touchstone.state.changes import ChangeStore, Spend
from touchstone.state.saved_runs import find_saved_run
from touchstone.state.store import Store
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

# An id and a head may come from a pull request's marker, which people can edit.
_HEXADECIMAL = re.compile("[0-9a-f]{1,64}")


def recent_changes(store: Store) -> list[ChangeDetail]:
    """Open changes first, then the latest. The same state always gives the same list."""
    changes = (change_detail(store, name) for name in ChangeStore(store.database).recent_ids())
    return [change for change in changes if change]


def change_detail(store: Store, finding_id: str) -> ChangeDetail | None:
    changes, record = ChangeStore(store.database), store.ledger.finding(finding_id)
    run = changes.last_run(finding_id)
    if not (known := record or run):
        return None
    change = changes.description(finding_id) or _reconstructed(store, finding_id, known.loop, record)
    # The ledger has the revisions' calls too, but does not link a killed run's calls to the change.
    spend = max(changes.spend(finding_id), Spend(change.tokens, change.cost_usd), key=lambda each: each.tokens)
    facts: dict[str, object] = {"title": change.title or f"A change from the {known.loop} loop", **spend._asdict()}
    if run:
        facts |= _run_facts(run)
    if record:
        facts |= _record_facts(record, change) | {"found_at": changes.found_at(finding_id)}
    return with_facts(change, **facts)


def _run_facts(run: RunSummary) -> dict[str, object]:
    stopped = run.outcome in ("failed", "blocked") and run.reason != "awaiting-approval"
    return {
        "state": "rehearsed" if run.outcome == "rehearsed" else "stopped",
        "found_at": run.finished_at,
        "stopped_by": f"{run.reason}: {run.detail}" if stopped else "",
    }


def _record_facts(record: FindingRecord, change: ChangeDetail) -> dict[str, object]:
    return {
        "title": record.title,
        "state": record.state,
        "url": record.url,
        "risk": record.risk,
        "trouble": (record.state in OPEN_STATES and record.trouble) or "",
        "waiting_for": record.waiting_for or "",
        "rejection": record.rejection or "",
        "proof": change.proof or ({"status": record.proof} if record.proof and record.state != "failed" else None),
    }


def _reconstructed(store: Store, name: str, loop: str, record: FindingRecord | None) -> ChangeDetail:
    """Rebuilds a missing description, for a change from an earlier release, an unfinished run or another host."""
    bare = ChangeDetail(id=name, loop=loop, title="")
    if not _HEXADECIMAL.fullmatch(name):
        return bare
    with suppress(TouchstoneError):
        if not (record and record.url) and (saved := find_saved_run(store, name)):
            return with_facts(describe(name, loop, saved.state.analysis, saved.verification), saved_run=name)
    unfinished = next((each for each in store.jobs.unfinished() if each.finding == name), None)
    if unfinished and unfinished.job.follow_up is None:
        if not isinstance(unfinished, Verified):
            return describe(name, loop, unfinished.analysis)
        patch = unfinished.publication.patch
    else:
        patch = _patch(store, name, record)
    return with_facts(bare, **_from_events(store, name), diff=shown_diff(patch))


def _from_events(store: Store, name: str) -> dict[str, object]:
    facts: dict[str, object] = {}
    for data in (event.data for event in store.ledger.events(name)):
        facts |= {key: data[key] for key in ("summary", "base") if key in data}
        if "verdict" in data:
            facts["review"] = data
        # The event lists the gates whatever their outcome, and none of them refused the change.
        if isinstance(gates := data.get("passed"), list):
            facts["checks"] = [{"command": command, "outcome": "accepted"} for command in gates]
    return facts


def _patch(store: Store, name: str, record: FindingRecord | None) -> bytes:
    """Git is asked only about an open pull request, so that a long history starts no processes."""
    state = store.repository.state
    with suppress(OSError, TouchstoneError):
        if not (record and record.head):
            return (state.patches / f"{name}.patch").read_bytes()
        if record.state in OPEN_STATES and _HEXADECIMAL.fullmatch(record.head) and state.mirror.exists():
            return Changes(Mirror(state.mirror), f"{record.head}^", record.head).patch()
    return b""
