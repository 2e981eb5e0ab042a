"""Every member's engine calls. Triggers keep each month's total, which a member's leaving does not lower."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from touchstone.core.hub.messages import MOST_CALLS, Amount, Call
from touchstone.state.database import Database

# A settled call is final, so a member cannot take back what it has spent.
_SAVE = """
    INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET usd = excluded.usd, tokens = excluded.tokens, settled = 1
    WHERE excluded.settled AND NOT calls.settled
"""
# A renamed member brings the calls that were counted under its old name.
_TAKE_OVER = "UPDATE OR IGNORE calls SET member = ? WHERE member IN (SELECT name FROM former_members) AND id = ?"
_MOST_KEPT = 4 * MOST_CALLS


@dataclass(frozen=True)
class Spending:
    database: Database

    def total(self, month: str) -> tuple[float, int]:
        rows = self.database.rows("SELECT usd, tokens FROM months WHERE month = ?", month)
        return (rows[0]["usd"], int(rows[0]["tokens"])) if rows else (0.0, 0)

    def learn(self, member: str, calls: Sequence[Call]) -> None:
        """Copies the calls in the member's ledger, unless they are the same as last time."""
        rows = [(member, call.id, call.month, round(call.usd, 6), call.tokens, call.settled) for call in calls]
        digest = hashlib.sha256(ascii(rows).encode()).hexdigest()
        (known,) = self.database.rows("SELECT calls_digest FROM members WHERE name = ?", member)
        if known["calls_digest"] is None:
            self.database.execute_many(_TAKE_OVER, ((member, call.id) for call in calls))
        if known["calls_digest"] != digest:
            self.database.execute_many(_SAVE, rows)
            self.database.execute("UPDATE members SET calls_digest = ? WHERE name = ?", digest, member)

    def has_too_many(self, member: str) -> bool:
        return bool(self.database.rows("SELECT 1 FROM calls WHERE member = ? LIMIT 1 OFFSET ?", member, _MOST_KEPT))

    def reserved(self, member: str, call: str) -> Amount | None:
        rows = self.database.rows("SELECT usd, tokens FROM calls WHERE member = ? AND id = ?", member, call)
        return Amount(**rows[0]) if rows else None

    def reserve(self, member: str, call: str, month: str, amount: Amount) -> None:
        self.database.execute(_SAVE, member, call, month, amount.usd, amount.tokens, False)

    def forget_before(self, month: str) -> None:
        if self.database.rows("SELECT 1 FROM months WHERE month < ?", month):
            self.database.execute("DELETE FROM calls WHERE month < ?", month)
            self.database.execute("DELETE FROM months WHERE month < ?", month)
