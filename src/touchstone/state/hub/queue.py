"""The runs that have their turn, and those that wait for one."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from touchstone.core.hub.messages import Run
from touchstone.core.reporting.overview import QueueEntry
from touchstone.state.database import Database

_MOST_WAITING = 200
_UNOFFERED = "NOT lapsed AND NOT offered AND (:has_money OR NOT metered)"
_LAST_WITH_A_PLACE = f"SELECT rank FROM waiting WHERE opens = 1 AND {_UNOFFERED} ORDER BY rank LIMIT 1 OFFSET :others"
_NEXT = f"""
    SELECT w.member, w.job, w.opens, w.rank, m.listens OR (w.member = :member AND w.job = :job) AS comes_at_once
    FROM waiting w CROSS JOIN members m ON m.name = w.member
    WHERE opens = :opens AND rank <= :last AND {_UNOFFERED} AND (comes_at_once OR misses >= :misses)
        AND w.member NOT IN (SELECT member FROM turns) AND w.member NOT IN (SELECT member FROM waiting WHERE offered)
    ORDER BY rank LIMIT 1
"""
_UNHEARD = "offered AND NOT (SELECT listens FROM members WHERE name = member)"


class Held(NamedTuple):
    """What turns and offers hold: `places` are for pull requests that are not open yet."""

    runs: int
    places: int


class Turn(NamedTuple):
    job: str
    opens: bool


class Waiter(NamedTuple):
    job: str
    loop: str
    opens: bool
    metered: bool
    is_offered: bool


class Candidate(NamedTuple):
    member: str
    job: str
    opens: bool
    rank: float
    comes_at_once: bool


@dataclass(frozen=True)
class Queue:
    database: Database

    def held(self) -> Held:
        (row,) = self.database.rows(
            "SELECT count(*) AS runs, total(opens) AS places FROM "
            "(SELECT opens FROM turns UNION ALL SELECT opens FROM waiting WHERE offered)"
        )
        return Held(row["runs"], int(row["places"]))

    def expire(self, now: float) -> None:
        """Ends what is overdue.

        A waiting run that has not asked in time keeps its rank, and counts again once it asks.
        """
        self.database.execute("DELETE FROM turns WHERE until < ?", now)
        self.database.execute("UPDATE waiting SET offered = 0, lapsed = 1 WHERE NOT lapsed AND until < ?", now)

    def forget_lapsed(self, before: float) -> None:
        self.database.execute("DELETE FROM waiting WHERE lapsed AND since < ?", before)

    def turn_of(self, member: str) -> Turn | None:
        rows = self.database.rows("SELECT job, opens FROM turns WHERE member = ?", member)
        return Turn(**rows[0]) if rows else None

    def begin_turn(self, member: str, run: Run, now: float, until: float) -> None:
        self.stop_waiting(member, run.job)
        self.database.put("turns", member=member, job=run.job, loop=run.loop, opens=run.opens, since=now, until=until)

    def extend_turn(self, member: str, until: float) -> None:
        self.database.execute("UPDATE turns SET until = max(until, ?), calling = 0 WHERE member = ?", until, member)

    def end_turn(self, member: str) -> None:
        self.database.execute("DELETE FROM turns WHERE member = ?", member)

    def note_call(self, member: str) -> None:
        self.database.execute("UPDATE turns SET calling = 1 WHERE member = ?", member)

    def note_publication(self, member: str) -> None:
        self.database.execute("UPDATE turns SET opens = 0 WHERE member = ?", member)

    def has_call_in_progress(self) -> bool:
        return bool(self.database.rows("SELECT 1 FROM turns WHERE calling LIMIT 1"))

    def wait(self, member: str, run: Run, now: float, head_start: float, until: float) -> None:
        """Puts the run in the queue. One that is there keeps its time, and any offer that fits it."""
        self.database.execute(
            "INSERT INTO waiting (member, job, loop, opens, metered, since, rank, until) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6 - ?7, ?8) ON CONFLICT DO UPDATE SET offered = offered AND opens >= ?4, "
            "lapsed = 0, misses = misses + 1, opens = ?4, metered = ?5, rank = since - ?7, until = ?8",
            *(member, run.job, run.loop, run.opens, run.metered, now, head_start, until),
        )
        self.database.execute(
            "DELETE FROM waiting WHERE member = ?1 AND job IN "
            "(SELECT job FROM waiting WHERE member = ?1 ORDER BY lapsed, rank LIMIT -1 OFFSET ?2)",
            *(member, _MOST_WAITING),
        )

    def stop_waiting(self, member: str, job: str) -> None:
        self.database.execute("DELETE FROM waiting WHERE member = ? AND job = ?", member, job)

    def set_aside(self, member: str, job: str) -> None:
        """Treats a waiting run as if it had not asked in time."""
        self.database.execute("UPDATE waiting SET offered = 0, lapsed = 1 WHERE member = ? AND job = ?", member, job)

    def waiters(self, member: str) -> list[Waiter]:
        query = "SELECT job, loop, opens, metered, offered AS is_offered FROM waiting WHERE member = ? AND NOT lapsed"
        return [Waiter(**row) for row in self.database.rows(query, member)]

    def next_in_line(
        self, places: int, *, has_money: bool, present: tuple[str, str] | None, misses: float
    ) -> Candidate | None:
        """The best run whose member can be woken, is `present` with that job, or has been passed over `misses` times.

        The free `places` belong to the first in the queue, whether or not they can come now.
        """
        rows, (member, job) = self.database.named_rows, present or ("", "")
        lasts = {False: math.inf}
        if places > 0:
            found = rows(_LAST_WITH_A_PLACE, has_money=has_money, others=places - 1)
            lasts[True] = found[0]["rank"] if found else math.inf
        values = {"has_money": has_money, "member": member, "job": job, "misses": misses}
        best = (row for opens, last in lasts.items() for row in rows(_NEXT, opens=opens, last=last, **values))
        return min((Candidate(**row) for row in best), key=lambda each: each.rank, default=None)

    def offer(self, member: str, job: str, until: float | None) -> None:
        """With no `until`, it lasts as long as the run may wait without asking."""
        statement = (
            "UPDATE waiting SET offered = 1, announced = 0, until = coalesce(?, until) WHERE member = ? AND job = ?"
        )
        self.database.execute(statement, until, member, job)

    def has_unheard_offer(self) -> bool:
        return bool(self.database.rows(f"SELECT 1 FROM waiting WHERE {_UNHEARD} LIMIT 1"))

    def withdraw_offer(self, *, opening: bool = False, unheard: bool = False) -> bool:
        """Withdraws the offer that ranks last, among all or those of that kind. Says whether there was one."""
        kind = _UNHEARD if unheard else "offered AND opens" if opening else "offered"
        worst = f"SELECT member, job FROM waiting WHERE {kind} ORDER BY rank DESC LIMIT 1"
        return bool(
            self.database.rows(f"UPDATE waiting SET offered = 0 WHERE (member, job) IN ({worst}) RETURNING job")
        )

    def announce_offer(self, member: str) -> bool:
        """Whether the member has an offer that it has not been woken for."""
        where = "WHERE member = ? AND offered AND NOT announced"
        if not self.database.rows(f"SELECT 1 FROM waiting {where}", member):
            return False
        self.database.execute(f"UPDATE waiting SET announced = 1 {where}", member)
        return True

    def waits_for_money(self) -> bool:
        return bool(self.database.rows("SELECT 1 FROM waiting WHERE metered AND NOT lapsed LIMIT 1"))

    def running(self) -> tuple[QueueEntry, ...]:
        return _entries(self.database.rows("SELECT member, loop, since FROM turns ORDER BY since"))

    def next_up(self, most: int) -> tuple[QueueEntry, ...]:
        query = "SELECT member, loop, since FROM waiting WHERE NOT lapsed ORDER BY NOT offered, rank LIMIT ?"
        return _entries(self.database.rows(query, most))

    def count_waiting(self) -> int:
        return int(self.database.rows("SELECT count(*) AS count FROM waiting WHERE NOT lapsed")[0]["count"])


def _entries(rows: list[dict[str, Any]]) -> tuple[QueueEntry, ...]:
    return tuple(QueueEntry.model_validate(row | {"since": int(row["since"])}) for row in rows)
