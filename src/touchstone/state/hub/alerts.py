"""The repairs that people have been told of, and the messages that are still to be delivered."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from touchstone.core.reporting.report import Repair
from touchstone.state.database import Database
from touchstone.state.hub.database import LISTED

SILENT = "silent"


class Alert(NamedTuple):
    member: str
    reason: str
    problem: str
    next: str


class Message(NamedTuple):
    """A message for one address, which is named by its digest."""

    id: int
    address: str
    title: str
    body: str
    tries: int


@dataclass(frozen=True)
class Alerts:
    database: Database

    def set_repairs(self, member: str, repairs: Sequence[Repair]) -> None:
        """A repair that persists is announced once. One that ends and comes back is announced again."""
        present = json.dumps([f"{repair.reason} {repair.finding or ''}" for repair in repairs])
        ended = f"member = ? AND reason != ? AND reason || ' ' || finding NOT IN {LISTED}"
        self.database.execute(f"DELETE FROM repairs WHERE {ended}", member, SILENT, present)
        self._add((member, repair) for repair in repairs)

    def set_silent(self, repairs: dict[str, Repair]) -> None:
        statement = f"DELETE FROM repairs WHERE reason = ? AND member NOT IN {LISTED}"
        self.database.execute(statement, SILENT, json.dumps(list(repairs)))
        self._add(repairs.items())

    def _add(self, repairs: Iterable[tuple[str, Repair]]) -> None:
        self.database.execute_many(
            "INSERT INTO repairs VALUES (?1, ?2, ?3, ?4, ?5, NULL) "
            "ON CONFLICT DO UPDATE SET problem = ?3, next = ?4 WHERE problem != ?3 OR next != ?4",
            ((member, repair.reason, repair.problem, repair.next, repair.finding or "") for member, repair in repairs),
        )

    def take_untold(self, now: float, quiet_seconds: float) -> list[Alert]:
        """Gives the new repairs, and marks them as announced.

        A reason that was announced within `quiet_seconds` waits, so that one message covers several members.
        """
        rows = self.database.rows(
            "UPDATE repairs SET told_at = ? WHERE told_at IS NULL "
            "AND reason NOT IN (SELECT reason FROM repairs WHERE told_at > ?) RETURNING member, reason, problem, next",
            *(now, now - quiet_seconds),
        )
        return sorted(Alert(**row) for row in rows)

    def post(self, addresses: Collection[str], title: str, body: str, now: float) -> None:
        for address in addresses:
            self.database.put("outbox", address=address, title=title, body=body, made_at=now)

    def due(self, now: float) -> list[Message]:
        """The oldest for each address, so that they arrive in order."""
        rows = self.database.rows(
            "SELECT id, address, title, body, tries FROM outbox "
            "WHERE id IN (SELECT min(id) FROM outbox GROUP BY address) AND next_at <= ?",
            now,
        )
        return [Message(**row) for row in rows]

    def note_delivery(self, message: Message) -> None:
        self.database.execute("DELETE FROM outbox WHERE id = ?", message.id)

    def note_failure(self, message: Message, next_at: float) -> None:
        self.database.execute("UPDATE outbox SET tries = tries + 1, next_at = ? WHERE id = ?", next_at, message.id)

    def discard(self, addresses: Collection[str], before: float) -> None:
        """Drops the messages that are too old, and those for an address that is gone."""
        statement = f"DELETE FROM outbox WHERE made_at < ? OR address NOT IN {LISTED}"
        self.database.execute(statement, before, json.dumps(list(addresses)))

    def failing_addresses(self, tries: int) -> list[str]:
        rows = self.database.rows("SELECT DISTINCT address FROM outbox WHERE tries >= ?", tries)
        return [row["address"] for row in rows]
