"""What members say of themselves, the rules that they offer, and who may have each.

A rule's id is the same wherever it was found, and it is retired by its digest, which outlasts the hub's key. Its text
stays with the offer, so that a member is only ever given the words of a source that it may see.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from touchstone.core.answers import SearchRule
from touchstone.core.hub.assignments import Offer, Standing
from touchstone.core.leads.search_rules import digest_of, language_of
from touchstone.state.database import Database
from touchstone.state.hub.database import LISTED

_IS_PRIVATE = "(o.was_private OR source.visibility != 'public')"
_OFFERS = "offered_rules o JOIN standings source USING (member) LEFT JOIN retired_rules x USING (digest)"
# The one place that decides who may see an offer. An owner that is NULL equals no other.
_VISIBLE = f"""
    {_OFFERS} JOIN standings receiver
    WHERE (NOT {_IS_PRIVATE} OR (receiver.visibility = 'private' AND receiver.owner = source.owner))
    AND receiver.receives AND o.language IN (SELECT value FROM json_each(receiver.languages))
    AND NOT EXISTS (SELECT 1 FROM offered_rules own WHERE own.member = receiver.member AND own.id = o.id)
"""


class Available(NamedTuple):
    """`offer` is the row of the rule's first offer that the member may see."""

    id: str
    offer: int
    is_retired: bool


@dataclass(frozen=True)
class Rules:
    database: Database

    def has_heard(self, member: str) -> bool:
        return bool(self.database.rows("SELECT 1 FROM standings WHERE member = ?", member))

    def hear(self, member: str, standing: Standing, owner: str | None) -> bool:
        """Stores what the member says of itself, and says whether its owner or its visibility has changed."""
        same = "SELECT 1 FROM standings WHERE member = ? AND owner IS ? AND visibility = ?"
        is_same = self.database.rows(same, member, owner, standing.visibility)
        self.database.execute(
            "INSERT INTO standings (member, owner, visibility, languages, receives) VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT DO UPDATE SET owner = ?2, visibility = ?3, languages = ?4, receives = ?5",
            *(member, owner, standing.visibility, json.dumps(sorted(standing.languages)), standing.receives),
        )
        if standing.visibility == "private":
            self.database.execute(
                "UPDATE offered_rules SET was_private = 1 WHERE member = ? AND NOT was_private", member
            )
        return not is_same

    def keep_offers(self, member: str, ids: Collection[str]) -> set[str]:
        """Withdraws the member's other offers, and gives those of `ids` that are stored."""
        before = {row["id"] for row in self.database.rows("SELECT id FROM offered_rules WHERE member = ?", member)}
        if gone := before.difference(ids):
            listed = json.dumps(list(gone))
            self.database.execute(f"DELETE FROM offered_rules WHERE member = ? AND id IN {LISTED}", member, listed)
            self.database.execute(
                f"DELETE FROM assigned WHERE id IN {LISTED} AND id NOT IN (SELECT id FROM offered_rules)", listed
            )
        return before - gone

    def added_on(self, member: str, day: int) -> int:
        rows = self.database.rows("SELECT added FROM standings WHERE member = ? AND added_on = ?", member, day)
        return int(rows[0]["added"]) if rows else 0

    def add_offer(self, member: str, rule_id: str, offer: Offer, now: float, day: int) -> None:
        rule = offer.rule
        self.database.execute(
            "INSERT INTO offered_rules SELECT member, ?, ?, ?, ?, ?, ?, ?, visibility = 'private' FROM standings "
            "WHERE member = ?",
            *(rule_id, digest_of(rule), language_of(rule) or "", rule.model_dump_json()),
            *(offer.finding, offer.url, now, member),
        )
        counted = "UPDATE standings SET added = iif(added_on = ?1, added, 0) + 1, added_on = ?1 WHERE member = ?2"
        self.database.execute(counted, day, member)

    def available_to(self, member: str) -> list[Available]:
        """Oldest first."""
        rows = self.database.rows(
            f"SELECT o.id, min(o.rowid) AS offer, x.digest IS NOT NULL AS is_retired FROM {_VISIBLE} "
            "AND receiver.member = ? GROUP BY o.id ORDER BY offer",
            member,
        )
        return [Available(**row) for row in rows]

    def text_of(self, offer: int) -> tuple[SearchRule, str | None]:
        """The rule, and the owner to whom it is private."""
        query = f"SELECT o.rule, iif({_IS_PRIVATE}, source.owner, NULL) AS owner FROM {_OFFERS} WHERE o.rowid = ?"
        (row,) = self.database.rows(query, offer)
        return SearchRule.model_validate_json(row["rule"]), row["owner"]

    def yet_to_get(self, source: str) -> list[str]:
        """The members that may have a rule of this source, and have not had it."""
        rows = self.database.rows(
            f"SELECT DISTINCT receiver.member FROM {_VISIBLE} AND o.member = ? AND x.digest IS NULL "
            "AND NOT EXISTS (SELECT 1 FROM assigned a WHERE a.member = receiver.member AND a.id = o.id)",
            source,
        )
        return [row["member"] for row in rows]

    def retire(self, rule_id: str, reason: str) -> bool:
        """Retires the rule, and says whether it had been in use. The first reason is kept."""
        query = f"SELECT o.digest FROM {_OFFERS} WHERE o.id = ? AND x.digest IS NULL LIMIT 1"
        if in_use := self.database.rows(query, rule_id):
            self.database.put("retired_rules", digest=in_use[0]["digest"], reason=reason)
        return bool(in_use)

    def retired_of(self, member: str) -> set[str]:
        query = "SELECT id FROM offered_rules JOIN retired_rules USING (digest) WHERE member = ?"
        return {row["id"] for row in self.database.rows(query, member)}

    def sources_of(self, rule_id: str) -> list[str]:
        return [row["member"] for row in self.database.rows("SELECT member FROM offered_rules WHERE id = ?", rule_id)]

    def count(self) -> int:
        return int(self.database.rows("SELECT count(DISTINCT id) AS count FROM offered_rules")[0]["count"])

    def listed(self, most: int, rule_id: str | None = None) -> list[dict[str, Any]]:
        """Newest first, each as a `RuleSpread` has it. Of several offers of a rule, the one that reaches furthest."""
        rows = self.database.rows(
            f"""SELECT id, rule, source, finding, url, since, is_private, owner, retired FROM (
                SELECT o.id, o.rule, o.member AS source, o.finding, o.url, CAST(o.since AS INTEGER) AS since,
                    {_IS_PRIVATE} AS is_private, source.owner, x.reason AS retired, o.rowid AS offer,
                    row_number() OVER (PARTITION BY o.id ORDER BY {_IS_PRIVATE}, o.rowid) AS place
                FROM {_OFFERS} WHERE ?1 IS NULL OR o.id = ?1
            ) WHERE place = 1 ORDER BY offer DESC LIMIT ?2""",
            *(rule_id, most),
        )
        return [row | {"rule": json.loads(row["rule"])} for row in rows]
