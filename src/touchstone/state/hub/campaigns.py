"""The operator's campaigns."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from touchstone.core.hub.assignments import ENDED, Order
from touchstone.core.leads import Assignment
from touchstone.state.database import Database


class StoredCampaign(NamedTuple):
    name: str
    assignment: Assignment
    since: datetime
    is_closed: bool


@dataclass(frozen=True)
class Campaigns:
    database: Database

    def add(self, name: str, assignment: Assignment, now: float) -> None:
        content = assignment.model_dump_json()
        self.database.put("campaigns", name=name, id=assignment.id, assignment=content, since=int(now))

    def remove(self, name: str) -> None:
        self.database.execute("DELETE FROM assigned WHERE id = (SELECT id FROM campaigns WHERE name = ?)", name)
        self.database.execute("DELETE FROM campaigns WHERE name = ?", name)

    def close(self, name: str) -> None:
        self.database.execute("UPDATE campaigns SET is_closed = 1 WHERE name = ?", name)

    def listed(self, most: int, *, name: str | None = None, id: str | None = None) -> list[StoredCampaign]:
        """The open ones first, and then the newest."""
        rows = self.database.rows(
            "SELECT * FROM campaigns WHERE (?1 IS NULL OR name = ?1) AND (?2 IS NULL OR id = ?2) "
            "ORDER BY is_closed, rowid DESC LIMIT ?3",
            *(name, id, most),
        )
        return [
            StoredCampaign(
                row["name"],
                Assignment.model_validate_json(row["assignment"]),
                datetime.fromtimestamp(row["since"], UTC),
                bool(row["is_closed"]),
            )
            for row in rows
        ]

    def names(self, *, is_closed: bool | None = None) -> list[str]:
        """Newest first."""
        query = "SELECT name FROM campaigns WHERE ?1 IS NULL OR is_closed = ?1 ORDER BY rowid DESC"
        return [row["name"] for row in self.database.rows(query, is_closed)]

    def orders_for(self, member: str, most: int) -> list[Order]:
        """A closed campaign is among them only while the member has one of its pull requests open."""
        rows = self.database.rows(
            "SELECT assignment, stage, iif(is_closed, 'close', action) AS action, "
            "iif(is_closed, '[]', merging) AS merging "
            "FROM assigned JOIN campaigns c USING (id) WHERE member = ? AND (NOT is_closed OR open + drafts) "
            "ORDER BY is_closed, c.rowid LIMIT ?",
            *(member, most),
        )
        return [
            Order(
                assignment=Assignment.model_validate_json(row["assignment"]),
                action=row["action"],
                merge=json.loads(row["merging"]),
                has_ended=row["stage"] in ENDED,
            )
            for row in rows
        ]
