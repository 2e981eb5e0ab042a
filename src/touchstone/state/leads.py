"""What became of leads: those that changes fix, those that were given up, and the rules that came with fixes."""

from typing import NamedTuple

from touchstone.core.answers import SearchRule
from touchstone.core.leads import Lead
from touchstone.state.database import Database

MOST_TRIES = 2


class TriedLead(NamedTuple):
    title: str
    reason: str


class LeadStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, finding: str, lead: Lead | None, rule: SearchRule | None) -> None:
        stored = {"lead": lead and lead.model_dump_json(), "rule": rule and rule.model_dump_json()}
        if lead or rule:
            self._database.put("lead_findings", finding=finding, **stored)
        else:
            self._database.execute("DELETE FROM lead_findings WHERE finding = ?", finding)

    def lead_of(self, finding: str) -> Lead | None:
        rows = self._database.rows("SELECT lead FROM lead_findings WHERE finding = ? AND lead IS NOT NULL", finding)
        return Lead.model_validate_json(rows[0]["lead"]) if rows else None

    def rules(self) -> dict[str, SearchRule]:
        """The rules that were offered with a fix and kept, by the finding's id."""
        rows = self._database.rows("SELECT finding, rule FROM lead_findings WHERE rule IS NOT NULL")
        return {row["finding"]: SearchRule.model_validate_json(row["rule"]) for row in rows}

    def note_try(self, lead: Lead, reason: str, *, shadow: bool, is_last: bool) -> None:
        """Count a run that did not fix the lead. With `shadow`, it counts only for shadow runs."""
        step = MOST_TRIES if is_last else 1
        self._database.execute_many(
            "INSERT INTO tried_leads VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT DO UPDATE SET reason = ?4, tries = tries + ?5",
            [(key, shadow, lead.title, reason, step) for key in lead.keys],
        )

    def given_up(self, *, shadow: bool) -> dict[str, TriedLead]:
        rows = self._database.rows("SELECT * FROM tried_leads WHERE tries >= ? AND shadow <= ?", MOST_TRIES, shadow)
        return {row["key"]: TriedLead(row["title"], row["reason"]) for row in rows}

    def forget_tries(self) -> None:
        self._database.execute("DELETE FROM tried_leads")
