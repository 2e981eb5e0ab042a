"""Reads the ledger as a report."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from touchstone.core import sanitize
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting.report import REPORTED_DAYS, BriefTally, FindingSummary, RunSummary, Tally
from touchstone.state.database import Database

_RUNS = 200
_DETAIL_CHARACTERS = 400
_REFUSALS_SHOWN_FOR = timedelta(days=7)
_TALLY_KEY = ("day", "loop", "engine")
_SPEND = """
    SELECT substr(at, 1, 10) AS day, loop, engine, total(coalesce(booked_usd, cost_usd)) AS cost_usd,
        sum(input_tokens + cached_tokens + output_tokens) AS tokens,
        sum((input_tokens + cached_tokens + output_tokens) * (cost_usd IS NULL)) AS unpriced_tokens
    FROM usage WHERE at >= ? GROUP BY 1, 2, 3
"""
# A pull request counts for the engine that its loop had last called when it was found.
_ENGINE = "coalesce((SELECT engine FROM usage WHERE loop = f.loop AND at <= f.found_at ORDER BY at DESC), 'unknown')"
_OPENED = f"""
    SELECT substr(min(found_at, coalesce(ended_at, found_at)), 1, 10) AS day, loop, {_ENGINE} AS engine,
        count(*) AS opened
    FROM findings f WHERE number IS NOT NULL AND day >= ? GROUP BY 1, 2, 3
"""
_IS_REVERTED = "(f.state = 'merged' AND EXISTS (SELECT 1 FROM events WHERE finding = f.id AND kind = 'reverted'))"
# Where the forge gave no time, it ended when the ledger first heard so.
_ENDED = f"""
    SELECT substr(coalesce(ended_at, (
            SELECT min(at) FROM events WHERE finding = f.id AND json_extract(data, '$.state') = f.state
        ), updated_at), 1, 10) AS day, loop, {_ENGINE} AS engine,
        sum(state = 'merged') AS merged, sum(state != 'merged') AS declined, sum({_IS_REVERTED}) AS reverted
    FROM findings f WHERE number IS NOT NULL AND state IN ('merged', 'closed', 'reaped') AND day >= ? GROUP BY 1, 2, 3
"""
_BRIEF_SPEND = """
    SELECT substr(at, 1, 10) AS day, loop, engine, phase, coalesce(brief, 'unknown') AS brief, count(*) AS calls,
        min(at) AS first_used, max(at) AS last_used, total(coalesce(booked_usd, cost_usd)) AS cost_usd,
        sum(input_tokens + cached_tokens + output_tokens) AS tokens,
        sum((input_tokens + cached_tokens + output_tokens) * (cost_usd IS NULL)) AS unpriced_tokens
    FROM usage WHERE at >= ? GROUP BY 1, 2, 3, 4, 5
"""
# A pull request counts once for each phase, at that phase's first call for it: later ones only revise it.
_BRIEF_PULL_REQUESTS = f"""
    WITH firsts AS (
        SELECT min(u.rowid) AS call, f.state, {_IS_REVERTED} AS is_reverted
        FROM usage u JOIN runs r ON r.id = u.run JOIN findings f ON f.id = r.finding
        WHERE f.number IS NOT NULL AND NOT r.dry_run GROUP BY f.id, u.phase
    )
    SELECT substr(at, 1, 10) AS day, loop, engine, phase, coalesce(brief, 'unknown') AS brief,
        count(*) AS opened, sum(state = 'merged') AS merged, sum(state IN ('closed', 'reaped')) AS declined,
        sum(is_reverted) AS reverted
    FROM firsts JOIN usage ON usage.rowid = call WHERE at >= ? GROUP BY 1, 2, 3, 4, 5
"""


def latest_runs(database: Database, loop: str | None = None, count: int = _RUNS) -> tuple[RunSummary, ...]:
    condition, values = ("AND loop = ?", [loop]) if loop else ("", [])
    rows = database.rows(
        f"SELECT * FROM runs WHERE outcome IS NOT NULL {condition} ORDER BY id DESC LIMIT ?", *values, count
    )
    return tuple(
        RunSummary.model_validate(row | {"detail": sanitize.shorten(row["detail"], _DETAIL_CHARACTERS)}) for row in rows
    )


def current_findings(database: Database, now: datetime) -> tuple[FindingSummary, ...]:
    rows = database.rows(
        "SELECT * FROM findings WHERE state IN (?, ?, 'proposed', 'paused') "
        "OR (state = 'failed' AND updated_at BETWEEN ? AND ?)",
        *(*OPEN_STATES, (now - _REFUSALS_SHOWN_FOR).isoformat(), (now + _REFUSALS_SHOWN_FOR).isoformat()),
    )
    return tuple(FindingSummary(**row) for row in rows)


def position(database: Database, now: datetime) -> str:
    """A value that changes whenever the totals may have. While it is the same, they need not be added up again."""
    (last,) = database.rows("SELECT (SELECT max(id) FROM events) AS event, (SELECT max(rowid) FROM usage) AS call")
    return f"{now.date()} {last['event']} {last['call']}"


def tallies(database: Database, now: datetime) -> tuple[Tally, ...]:
    return tuple(Tally(**row) for row in _joined(database, now, (_SPEND, _OPENED, _ENDED), _TALLY_KEY))


def brief_tallies(database: Database, now: datetime) -> tuple[BriefTally, ...]:
    key = (*_TALLY_KEY, "phase", "brief")
    return tuple(BriefTally(**row) for row in _joined(database, now, (_BRIEF_SPEND, _BRIEF_PULL_REQUESTS), key))


def _joined(database: Database, now: datetime, queries: Sequence[str], key: Sequence[str]) -> list[dict[str, Any]]:
    """SQLite would join two such summaries by comparing every pair of rows."""
    since = (now - timedelta(days=REPORTED_DAYS)).date().isoformat()
    joined: dict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    for row in (row for query in queries for row in database.rows(query, since)):
        joined[tuple(row[name] for name in key)] |= row
    return [joined[each] for each in sorted(joined)]
