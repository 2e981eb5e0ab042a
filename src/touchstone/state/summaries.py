"""Reads the ledger as a report."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from touchstone.core import inert
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.report import REPORTED_DAYS, BriefTally, FindingSummary, RunSummary, Tally
from touchstone.state.database import Database

_RUNS = 200
_DETAIL_CHARACTERS = 400
_REFUSALS_SHOWN_FOR = timedelta(days=7)
_SPEND = """
    SELECT substr(at, 1, 10) AS day, loop, engine, total(cost_usd) AS cost_usd,
        sum(input_tokens + cached_tokens + output_tokens) AS tokens,
        sum((input_tokens + cached_tokens + output_tokens) * (cost_usd IS NULL)) AS unpriced_tokens
    FROM usage WHERE at >= ? GROUP BY 1, 2, 3
"""
# A pull request counts on the day that it was found, for the engine that its loop last called.
_PULL_REQUESTS = """
    SELECT substr(found_at, 1, 10) AS day, loop,
        coalesce((SELECT engine FROM usage WHERE loop = f.loop AND at <= f.found_at ORDER BY at DESC), 'unknown')
            AS engine,
        count(*) AS opened, sum(state = 'merged') AS merged, sum(state IN ('closed', 'reaped')) AS declined
    FROM findings f WHERE number IS NOT NULL AND found_at >= ? GROUP BY 1, 2, 3
"""
# A pull request counts once for each phase, at that phase's first call for it: later ones only revise it.
_BRIEFS = """
    WITH firsts AS (
        SELECT min(u.rowid) AS call, f.state
        FROM usage u JOIN runs r ON r.id = u.run JOIN findings f ON f.id = r.finding
        WHERE f.number IS NOT NULL AND NOT r.dry_run GROUP BY f.id, u.phase
    )
    SELECT substr(at, 1, 10) AS day, loop, engine, phase, coalesce(brief, 'unknown') AS brief, count(*) AS calls,
        min(at) AS first_used, max(at) AS last_used, total(cost_usd) AS cost_usd,
        sum(input_tokens + cached_tokens + output_tokens) AS tokens,
        sum((input_tokens + cached_tokens + output_tokens) * (cost_usd IS NULL)) AS unpriced_tokens,
        count(state) AS opened, sum(state IS 'merged') AS merged,
        sum(state IS 'closed' OR state IS 'reaped') AS declined
    FROM usage LEFT JOIN firsts ON call = usage.rowid WHERE at >= ? GROUP BY 1, 2, 3, 4, 5
"""


def latest_runs(database: Database, loop: str | None = None, count: int = _RUNS) -> tuple[RunSummary, ...]:
    condition, values = ("AND loop = ?", [loop]) if loop else ("", [])
    rows = database.rows(
        f"SELECT * FROM runs WHERE outcome IS NOT NULL {condition} ORDER BY id DESC LIMIT ?", *values, count
    )
    return tuple(
        RunSummary.model_validate(row | {"detail": inert.shorten(row["detail"], _DETAIL_CHARACTERS)}) for row in rows
    )


def current_findings(database: Database, now: datetime) -> tuple[FindingSummary, ...]:
    rows = database.rows(
        "SELECT * FROM findings WHERE state IN (?, ?, 'proposed', 'paused') OR (state = 'failed' AND updated_at >= ?)",
        *(*OPEN_STATES, (now - _REFUSALS_SHOWN_FOR).isoformat()),
    )
    return tuple(FindingSummary(**row) for row in rows)


def tallies(database: Database, now: datetime) -> tuple[Tally, ...]:
    since = _first_reported_day(now)
    joined: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    for row in (*database.rows(_SPEND, since), *database.rows(_PULL_REQUESTS, since)):
        joined[row["day"], row["loop"], row["engine"]] |= row
    return tuple(Tally(**joined[key]) for key in sorted(joined))


def brief_tallies(database: Database, now: datetime) -> tuple[BriefTally, ...]:
    return tuple(BriefTally(**row) for row in database.rows(_BRIEFS, _first_reported_day(now)))


def _first_reported_day(now: datetime) -> str:
    return (now - timedelta(days=REPORTED_DAYS)).date().isoformat()
