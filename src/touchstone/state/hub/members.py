"""Who belongs to the fleet, when each was last heard, and the pauses and wakes that wait for them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from touchstone.core.container import DEFAULT_INTERVAL_SECONDS
from touchstone.core.hub.messages import Holdings, Pause
from touchstone.state.database import Database
from touchstone.state.hub.database import LISTED

IS_PAUSED = "EXISTS (SELECT 1 FROM pauses p WHERE p.member = m.name AND p.loop = '' AND p.paused)"
IS_SILENT = f"""(
    m.expected_by < :now AND NOT m.is_paused AND NOT {IS_PAUSED}
    AND NOT EXISTS (SELECT 1 FROM turns t WHERE t.member = m.name AND t.until >= :now)
)"""
_FIRST_WAKE_SECONDS = 1800
_SLACK_SECONDS = 600
_WOKEN_AT_ONCE, _SECONDS_BETWEEN_GROUPS = 8, 10


@dataclass(frozen=True)
class Members:
    database: Database

    def enrol(self, names: Sequence[str], now: float, *, awaited: bool) -> None:
        """Makes these the members, and wakes any that is `awaited`.

        The hub's own downtime makes no member count as silent.
        """
        listed, execute = json.dumps(names), self.database.execute
        execute("INSERT OR IGNORE INTO former_members SELECT name FROM members")
        execute(f"DELETE FROM former_members WHERE name IN {LISTED}", listed)
        execute(f"DELETE FROM members WHERE name NOT IN {LISTED}", listed)
        execute("DELETE FROM repairs WHERE member NOT IN (SELECT name FROM members) AND instr(member, '/')")
        execute("UPDATE members SET listens = 0 WHERE listens")
        execute(
            "UPDATE members SET expected_by = max(expected_by, ? + coalesce(wake_seconds, 0)) "
            "WHERE name NOT IN (SELECT member FROM repairs WHERE reason = 'silent')",
            now + _SLACK_SECONDS,
        )
        execute(
            "INSERT INTO members (name, awaited, expected_by, wake_from) "
            "SELECT value, ?1, ?2, iif(?1, 0, NULL) FROM json_each(?3) WHERE true "
            "ON CONFLICT DO UPDATE SET name = excluded.name",
            *(awaited, now + _FIRST_WAKE_SECONDS, listed),
        )

    def name_of(self, slug: str) -> str | None:
        """The member's name as the project file spells it."""
        return next((row["name"] for row in self.database.rows("SELECT name FROM members WHERE name = ?", slug)), None)

    def hear(self, name: str, holdings: Holdings, now: float) -> bool:
        """Records a check-in, and says whether the hub had been waiting to hear from the member."""
        (before,) = self.database.rows("SELECT awaited FROM members WHERE name = ?", name)
        expected_by = now + 2 * holdings.wake_seconds + _SLACK_SECONDS + (holdings.run.seconds if holdings.run else 0)
        self.database.execute(
            "UPDATE members SET awaited = 0, heard_at = ?, expected_by = ?, platform = ?, wake_seconds = ?, "
            "pull_requests = max(?, pull_requests * ?), wake_from = iif(awaited, NULL, wake_from) WHERE name = ?",
            *(now, expected_by, holdings.platform, holdings.wake_seconds),
            *(holdings.pull_requests, not holdings.has_listed, name),
        )
        if holdings.applied:
            applied = json.dumps(holdings.applied)
            self.database.execute(f"DELETE FROM pauses WHERE member = ? AND id IN {LISTED}", name, applied)
        return bool(before["awaited"])

    def hear_of_failure(self, name: str, now: float) -> None:
        """A wake that fails before it can check in is not silent."""
        statement = (
            "UPDATE members SET expected_by = max(expected_by, ? + 2 * coalesce(wake_seconds, ?)) WHERE name = ?"
        )
        self.database.execute(statement, now + _SLACK_SECONDS, DEFAULT_INTERVAL_SECONDS, name)

    def note_listening(self, name: str) -> None:
        if self.database.rows("SELECT 1 FROM members WHERE name = ? AND NOT listens", name):
            self.database.execute("UPDATE members SET listens = 1 WHERE name = ?", name)

    def unheard(self, most: int) -> list[str]:
        """Up to `most` members that this database has never heard from, without those that the operator has paused."""
        query = f"SELECT name FROM members m WHERE awaited AND NOT {IS_PAUSED} ORDER BY name LIMIT ?"
        return [row["name"] for row in self.database.rows(query, most)]

    def silent(self, now: float) -> list[tuple[str, str, float | None]]:
        """Each one's name and platform, and when it was last heard."""
        rows = self.database.named_rows(f"SELECT name, platform, heard_at FROM members m WHERE {IS_SILENT}", now=now)
        return [(row["name"], row["platform"], row["heard_at"]) for row in rows]

    def paused(self) -> set[str]:
        return {row["name"] for row in self.database.rows(f"SELECT name FROM members m WHERE is_paused OR {IS_PAUSED}")}

    def platform_of(self, name: str) -> str:
        return str(self.database.rows("SELECT platform FROM members WHERE name = ?", name)[0]["platform"])

    def pull_requests(self) -> int:
        query = "SELECT total(pull_requests) AS count FROM members WHERE pull_requests > 0"
        return int(self.database.rows(query)[0]["count"])

    def add_pull_request(self, name: str) -> None:
        self.database.execute("UPDATE members SET pull_requests = pull_requests + 1 WHERE name = ?", name)

    def pauses(self, name: str) -> tuple[Pause, ...]:
        query = "SELECT id, nullif(loop, '') AS loop, paused, reason FROM pauses WHERE member = ? ORDER BY rowid"
        return tuple(Pause(**row) for row in self.database.rows(query, name))

    def pause(self, name: str, pause: Pause) -> None:
        self.database.put("pauses", member=name, **pause.model_dump() | {"loop": pause.loop or ""})

    def withdraw_pause(self, name: str, loop: str | None) -> None:
        self.database.execute("DELETE FROM pauses WHERE member = ? AND loop = ?", name, loop or "")

    def ask_to_wake(self, name: str, gap_seconds: float, not_before: float = 0) -> None:
        """The wake comes no sooner than `gap_seconds` after the last that was asked for, unless one is due sooner."""
        statement = "UPDATE members SET wake_from = min(max(woken_at + ?, ?), coalesce(wake_from, 1e18)) WHERE name = ?"
        self.database.execute(statement, gap_seconds, not_before, name)

    def wake_in_groups(self, names: Iterable[str], gap_seconds: float, now: float) -> None:
        """A search needs no turn, so a large fleet would otherwise search all at once on one host."""
        for number, name in enumerate(sorted(set(names))):
            self.ask_to_wake(name, gap_seconds, now + number // _WOKEN_AT_ONCE * _SECONDS_BETWEEN_GROUPS)

    def take_wake(self, name: str, now: float) -> bool:
        if not self.database.rows("SELECT 1 FROM members WHERE name = ? AND wake_from <= ?", name, now):
            return False
        self.database.execute("UPDATE members SET wake_from = NULL, woken_at = ? WHERE name = ?", now, name)
        return True
