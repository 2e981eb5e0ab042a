"""The runs that have their turn, and those that wait for one."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from touchstone.core.hub.messages import Run
from touchstone.core.reporting.overview import QueueEntry
from touchstone.state.database import Database

_MOST_WAITING = 200
_NEXT = """
    SELECT w.member, w.job, w.opens, w.rank, m.platform, m.wake_seconds
    FROM waiting w CROSS JOIN members m ON m.name = w.member
    WHERE NOT lapsed AND opens = :opens AND metered = :metered AND m.expected_by >= :now
        AND w.member NOT IN (SELECT member FROM turns)
        AND w.member NOT IN (SELECT member FROM waiting WHERE offered_until IS NOT NULL)
    ORDER BY rank LIMIT 1
"""


class Held(NamedTuple):
    """What turns and offers hold: `places` are for pull requests that are not open yet."""

    runs: int
    places: int


class Turn(NamedTuple):
    job: str
    opens: bool


class Waiter(NamedTuple):
    job: str
    opens: bool
    metered: bool
    is_offered: bool


class Candidate(NamedTuple):
    member: str
    job: str
    opens: bool
    rank: float
    platform: str
    wake_seconds: int


@dataclass(frozen=True)
class Queue:
    database: Database

    def held(self) -> Held:
        (row,) = self.database.rows(
            "SELECT count(*) AS runs, total(opens) AS places FROM "
            "(SELECT opens FROM turns UNION ALL SELECT opens FROM waiting WHERE offered_until IS NOT NULL)"
        )
        return Held(row["runs"], int(row["places"]))

    def expire(self, now: float) -> None:
        """An offer that lapses keeps its time in the queue, and counts again once its member asks."""
        self.database.execute("DELETE FROM turns WHERE until < ?", now)
        self.database.execute("UPDATE waiting SET offered_until = NULL, lapsed = 1 WHERE offered_until < ?", now)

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

    def wait(self, member: str, run: Run, now: float, head_start: float) -> None:
        """Puts the run in the queue. One that is there keeps its time, and any offer that fits it."""
        self.database.execute(
            "INSERT INTO waiting (member, job, loop, opens, metered, since, rank) VALUES (?1, ?2, ?3, ?4, ?5, ?6, "
            "?6 - ?7) ON CONFLICT DO UPDATE SET offered_until = iif(opens >= ?4, offered_until, NULL), lapsed = 0, "
            "opens = ?4, metered = ?5, rank = since - ?7",
            *(member, run.job, run.loop, run.opens, run.metered, now, head_start),
        )
        self.database.execute(
            "DELETE FROM waiting WHERE member = ?1 AND job IN "
            "(SELECT job FROM waiting WHERE member = ?1 ORDER BY lapsed, rank LIMIT -1 OFFSET ?2)",
            *(member, _MOST_WAITING),
        )

    def stop_waiting(self, member: str, job: str) -> None:
        self.database.execute("DELETE FROM waiting WHERE member = ? AND job = ?", member, job)

    def pass_up(self, member: str, job: str) -> None:
        self.database.execute(
            "UPDATE waiting SET offered_until = NULL, lapsed = 1 WHERE member = ? AND job = ? AND offered_until",
            *(member, job),
        )

    def waiters(self, member: str) -> list[Waiter]:
        rows = self.database.rows(
            "SELECT job, opens, metered, offered_until IS NOT NULL AS is_offered FROM waiting "
            "WHERE member = ? AND NOT lapsed",
            member,
        )
        return [Waiter(**row) for row in rows]

    def next_in_line(self, now: float, *, has_place: bool, has_money: bool) -> Candidate | None:
        """The best that can run. Each kind is looked up in the index, so that a long queue costs nothing."""
        kinds = product({False, has_place}, {False, has_money})
        rows = (row for o, m in kinds for row in self.database.named_rows(_NEXT, opens=o, metered=m, now=now))
        return min((Candidate(**row) for row in rows), key=lambda each: each.rank, default=None)

    def offer(self, member: str, job: str, until: float) -> None:
        statement = "UPDATE waiting SET offered_until = ?, announced = 0 WHERE member = ? AND job = ?"
        self.database.execute(statement, until, member, job)

    def announce_offer(self, member: str) -> bool:
        """Whether the member has an offer that it has not been woken for."""
        where = "WHERE member = ? AND offered_until IS NOT NULL AND NOT announced"
        if not self.database.rows(f"SELECT 1 FROM waiting {where}", member):
            return False
        self.database.execute(f"UPDATE waiting SET announced = 1 {where}", member)
        return True

    def running(self) -> tuple[QueueEntry, ...]:
        return _entries(self.database.rows("SELECT member, loop, since FROM turns ORDER BY since"))

    def next_up(self, most: int) -> tuple[QueueEntry, ...]:
        query = "SELECT member, loop, since FROM waiting WHERE NOT lapsed ORDER BY offered_until IS NULL, rank LIMIT ?"
        return _entries(self.database.rows(query, most))

    def count_waiting(self) -> int:
        return int(self.database.rows("SELECT count(*) AS count FROM waiting WHERE NOT lapsed")[0]["count"])


def _entries(rows: list[dict[str, Any]]) -> tuple[QueueEntry, ...]:
    return tuple(QueueEntry.model_validate(row | {"since": int(row["since"])}) for row in rows)
