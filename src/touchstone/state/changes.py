"""The descriptions of the latest changes, and what the ledger knows of their runs."""

from typing import NamedTuple

from pydantic import ValidationError

from touchstone.core.reporting.change import MOST_CHANGES, ChangeDetail
from touchstone.core.reporting.report import RunSummary
from touchstone.state.database import Database

# A rehearsed change, and one whose run is to be tried again, have a run but no finding.
_RECENT = f"""
    SELECT id FROM (
        SELECT id, state IN ('awaiting_human', 'awaiting_checks', 'proposed', 'paused') AS open,
            updated_at AS at, rowid AS place
        FROM findings
        UNION ALL
        SELECT finding, 0, max(finished_at), 0 FROM runs
        WHERE outcome != 'no_change' AND finding NOT IN (SELECT id FROM findings) GROUP BY finding
    ) WHERE id IS NOT NULL ORDER BY open DESC, at DESC, place DESC, id LIMIT {MOST_CHANGES}
"""
# A revision is described before it is pushed, and the push may be refused.
_CURRENT = """
    SELECT rowid, content FROM changes c WHERE id = ?1 AND (
        NOT revision
        OR EXISTS (SELECT 1 FROM runs WHERE id >= c.run AND finding = ?1 AND reason = 'pull-request-revised')
    ) ORDER BY rowid DESC LIMIT 1
"""


class Spend(NamedTuple):
    tokens: int
    cost_usd: float | None


class ChangeStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, change: ChangeDetail, run: int, *, revision: bool = False) -> None:
        """Also drops the descriptions of changes that are no longer recent."""
        database = self._database
        with database.transaction():
            kept = next((row["rowid"] for row in database.rows(_CURRENT, change.id) if revision), None)
            database.execute("DELETE FROM changes WHERE id = ? AND rowid IS NOT ?", change.id, kept)
            database.execute(f"DELETE FROM changes WHERE id != ? AND id NOT IN ({_RECENT})", change.id)
            database.put("changes", id=change.id, run=run, revision=revision, content=change.model_dump_json())

    def description(self, finding: str) -> ChangeDetail | None:
        try:
            rows = self._database.rows(_CURRENT, finding)
            return ChangeDetail.model_validate_json(rows[0]["content"]) if rows else None
        except ValidationError:
            return None

    def recent_ids(self) -> list[str]:
        """Open changes first, then the latest."""
        return [row["id"] for row in self._database.rows(_RECENT)]

    def found_at(self, finding: str) -> str | None:
        rows = self._database.rows("SELECT found_at FROM findings WHERE id = ?", finding)
        return rows[0]["found_at"] if rows else None

    def last_run(self, finding: str) -> RunSummary | None:
        """A run that changed nothing does not count."""
        rows = self._database.rows(
            "SELECT * FROM runs WHERE finding = ? AND outcome != 'no_change' ORDER BY id DESC LIMIT 1", finding
        )
        return RunSummary.model_validate(rows[0]) if rows else None

    def spend(self, finding: str) -> Spend:
        """The cost of all its runs, except those that only found the same change again."""
        (row,) = self._database.rows(
            "SELECT total(tokens) AS tokens, total(dollars) AS dollars, total(tokens * (dollars IS NULL)) AS unpriced "
            "FROM (SELECT input_tokens + cached_tokens + output_tokens AS tokens, "
            "coalesce(booked_usd, cost_usd) AS dollars FROM usage "
            "WHERE run IN (SELECT id FROM runs WHERE finding = ? AND reason != 'already-proposed'))",
            finding,
        )
        return Spend(int(row["tokens"]), None if row["unpriced"] else round(row["dollars"], 6))
