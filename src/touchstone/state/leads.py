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

    def note_try(self, loop: str, lead: Lead, reason: str, *, shadow: bool, is_last: bool) -> None:
        """Count a run that did not fix the lead. With `shadow`, it counts only for shadow runs."""
        step = MOST_TRIES if is_last else 1
        self._database.execute_many(
            "INSERT INTO tried_leads VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
            "ON CONFLICT DO UPDATE SET reason = ?4, tries = tries + ?5, loop = ?6",
            [(key, shadow, lead.title, reason, step, loop) for key in lead.keys],
        )

    def given_up(self, *, shadow: bool, loop: str | None = None) -> dict[str, TriedLead]:
        statement = "SELECT * FROM tried_leads WHERE tries >= ? AND shadow <= ? AND loop = coalesce(?, loop)"
        rows = self._database.rows(statement, MOST_TRIES, shadow, loop)
        return {row["key"]: TriedLead(row["title"], row["reason"]) for row in rows}

    def taken(self, *, shadow: bool, but: str | None = None) -> frozenset[str]:
        """The keys of leads that are open, declined or given up, apart from those of the finding `but`."""
        rows = self._database.rows(
            "SELECT leads FROM findings WHERE leads != '' AND memory IS NOT 'forgotten' AND id IS NOT ? "
            "AND state NOT IN ('merged', 'failed') AND (state != 'shadowed' OR ?)",
            *(but, shadow),
        )
        return frozenset((*self.given_up(shadow=shadow), *(key for row in rows for key in row["leads"].split())))

    def forget_tries(self, loop: str) -> None:
        self._database.execute("DELETE FROM tried_leads WHERE loop = ?", loop)
