"""Setbacks: the failures in a row of a loop, or of the wake as a whole, from which health is judged."""

import contextlib
import json
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting import reasons
from touchstone.core.reporting.report import Setback
from touchstone.state.database import Database
from touchstone.state.ledger import Ledger
from touchstone.system import clock, folders
from touchstone.system.secrets import safe_to_show

Subject = Literal["wake", "pull-requests", "hub"]
WAKE_SETBACKS = TypeAdapter(dict[str, Setback])
_DETAIL_CHARACTERS = 400
# A run for a change that has since been merged, closed or discarded is no longer a setback.
_COUNTED_RUNS = """
    SELECT r.id, coalesce(cause, reason) AS cause, detail, finished_at, finding, f.state
    FROM runs r LEFT JOIN findings f ON f.id = r.finding
    WHERE r.loop = ? AND r.id > ? AND outcome IS NOT NULL AND NOT dry_run AND {whose}
        AND coalesce(cause, reason) NOT IN (SELECT value FROM json_each(?))
    ORDER BY r.id DESC LIMIT ?
"""
_OWN = "r.assignment IS NULL"
_ASSIGNED = """r.assignment IN (
    SELECT id FROM assignments WHERE json_extract(content, '$.action') = 'run'
        AND json_extract(content, '$.assignment') IS NOT NULL
        AND (NOT json_extract(content, '$.has_ended') OR f.state = 'proposed')
)"""


def of_loop(database: Database, loop: str) -> Setback | None:
    """The loop's present setback. It comes from the ledger alone, so every reader sees the same.

    A run for the hub does not end a setback of the loop's own work, and its failure counts only while its
    assignment is active.
    """
    after = int(Ledger(database).fact(f"mended:{loop}") or 0)
    own = _counted_runs(database, loop, after, _OWN)
    return _setback(own) or _setback(_counted_runs(database, loop, own[0]["id"] if own else after, _ASSIGNED))


def _counted_runs(database: Database, loop: str, after: int, whose: str) -> list[dict[str, Any]]:
    not_tried, most = json.dumps(reasons.causes_of(reasons.Kind.NOT_TRIED)), max(reasons.RUNS_BEFORE_ALERT.values())
    return database.rows(_COUNTED_RUNS.format(whose=whose), loop, after, not_tried, most)


def _setback(runs: list[dict[str, Any]]) -> Setback | None:
    if (
        not runs
        or not reasons.is_trouble((last := runs[0])["cause"])
        or last["state"] in ("merged", "closed", "reaped")
    ):
        return None
    alike = list(takewhile(lambda run: _are_alike(run["cause"], last["cause"]), runs))
    return Setback(
        cause=last["cause"],
        detail=sanitize.gist(last["detail"], _DETAIL_CHARACTERS),
        times=len(alike),
        since=alike[-1]["finished_at"],
        finding=last["finding"] if last["state"] == "proposed" else None,
    )


def mark_resolved(database: Database, loop: str) -> None:
    """End the loop's setback, when its cause is seen to be gone without a run."""
    (last,) = database.rows("SELECT coalesce(max(id), 0) AS id FROM runs WHERE outcome IS NOT NULL")
    Ledger(database).set_fact(f"mended:{loop}", str(last["id"]))


def of_wakes(file: Path) -> dict[str, Setback]:
    try:
        return WAKE_SETBACKS.validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return {}


def note_wake(file: Path, subject: Subject, error: TouchstoneError | None) -> None:
    """Record a wake's failure, or with None its success. It is a file, as the database may be what failed."""
    setbacks = of_wakes(file)
    before = setbacks.pop(subject, None)
    if error and reasons.is_trouble(error.cause):
        setbacks[subject] = of_error(error, before)
    # The error that is being noted matters more than a failure to note it.
    with contextlib.suppress(OSError, TouchstoneError):
        if setbacks:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folders.write_privately(file, WAKE_SETBACKS.dump_json(setbacks))
        else:
            file.unlink(missing_ok=True)


def of_error(error: TouchstoneError, before: Setback | None) -> Setback:
    before = before if before and _are_alike(before.cause, error.cause) else None
    return Setback(
        cause=error.cause,
        detail=sanitize.gist(safe_to_show(str(error)), _DETAIL_CHARACTERS),
        times=before.times + 1 if before else 1,
        since=before.since if before else clock.now(),
    )


def _are_alike(one: str, other: str) -> bool:
    return reasons.reason(one).kind is reasons.reason(other).kind
