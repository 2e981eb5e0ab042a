"""Members' reports and changes. SQLite adds up the tallies and writes the JSON, so a large fleet is never parsed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from touchstone.core.hub.messages import Change, Status
from touchstone.core.hub.snapshot import SnapshotQuery
from touchstone.core.reporting.report import BriefTally, Report, Tally
from touchstone.state.database import Database
from touchstone.state.hub.database import LISTED
from touchstone.state.hub.members import IS_PAUSED, IS_SILENT
from touchstone.state.setbacks import WAKE_SETBACKS

_COUNTS = ("tokens", "unpriced_tokens", "opened", "merged", "declined", "calls", "reverted")
# Within what a tally may hold, so that one member's figures cannot make the whole answer unreadable.
_SUMS = ", ".join(f"'{name}', CAST(min(total({name}), 1e17) AS INTEGER)" for name in _COUNTS)
_FIGURES = f"{_SUMS}, 'cost_usd', min(total(cost_usd), 1e11)"
_OWN = "FROM tallies WHERE member = m.name AND day >= :since AND of_brief"
_MEMBERS = f"""
    SELECT name, platform, heard_at, {IS_SILENT} AS is_silent, {IS_PAUSED} AS is_paused, setbacks, report,
        (SELECT group_concat(content) FROM (
            SELECT content FROM runs WHERE member = m.name ORDER BY position LIMIT :runs
        )) AS runs,
        (SELECT group_concat(tally) FROM (
            SELECT json_object('day', :since, 'loop', loop, 'engine', engine, {_FIGURES}) AS tally
            {_OWN} = 0 GROUP BY loop, engine
        )) AS tallies,
        (SELECT group_concat(tally) FROM (
            SELECT json_object(
                'day', :since, 'loop', loop, 'engine', engine, 'phase', phase, 'brief', brief,
                'first_used', min(first_used), 'last_used', max(last_used), {_FIGURES}
            ) AS tally {_OWN} = 1 GROUP BY loop, engine, phase, brief
        ) WHERE :briefs) AS briefs
    FROM members m LEFT JOIN reports ON member = name WHERE {{chosen}} ORDER BY name
"""
_DAILY = f"""
    SELECT json_object('day', day, 'loop', '', 'engine', '', {_FIGURES}) AS tally
    FROM members m CROSS JOIN tallies ON member = name AND of_brief = 0 AND day >= :since WHERE {{chosen}} GROUP BY day
"""
_HISTORY = {"runs", "tallies", "briefs"}


@dataclass(frozen=True)
class Reports:
    database: Database

    def save(self, member: str, status: Status) -> bool:
        """Says whether the hub now has the member's history. With no report, the last one stays."""
        database, report = self.database, status.report
        earlier = database.rows("SELECT tallied_to, report FROM reports WHERE member = ?", member)
        tallied_to, summary = earlier[0].values() if earlier else (None, None)
        if report and status.has_history:
            self._save_history(member, report)
            tallied_to = report.tallied_to
        summary = report.model_dump_json(exclude=_HISTORY) if report else summary
        setbacks = WAKE_SETBACKS.dump_json(status.setbacks).decode()
        database.put("reports", member=member, tallied_to=tallied_to, setbacks=setbacks, report=summary)
        is_paused = bool(report and report.loops and all(loop.paused for loop in report.loops))
        database.execute("UPDATE members SET is_paused = ? WHERE name = ?", is_paused, member)
        return report is None or tallied_to == report.tallied_to

    def _save_history(self, member: str, report: Report) -> None:
        database = self.database
        database.execute("DELETE FROM runs WHERE member = ?", member)
        database.execute("DELETE FROM tallies WHERE member = ?", member)
        runs = ((member, position, run.model_dump_json()) for position, run in enumerate(report.runs))
        database.execute_many("INSERT INTO runs VALUES (?, ?, ?)", runs)
        tallies = ((member, *_columns(tally), tally.reverted) for tally in (*report.tallies, *report.briefs))
        database.execute_many(f"INSERT OR REPLACE INTO tallies VALUES ({', '.join('?' * 17)})", tallies)

    def loops_of(self, member: str) -> list[str] | None:
        rows = self.database.rows("SELECT report FROM reports WHERE member = ? AND report IS NOT NULL", member)
        return [loop["name"] for loop in json.loads(rows[0]["report"])["loops"]] if rows else None

    def members_as_json(self, query: SnapshotQuery, since: date, now: float) -> Iterator[str]:
        """Each is a `MemberRecord`."""
        count = 1 if query.member else self.database.rows("SELECT count(*) AS count FROM members")[0]["count"]
        values = {"member": query.member, "briefs": query.briefs, "runs": max(1, query.runs // max(count, 1))}
        statement = _MEMBERS.format(chosen=_chosen(query))
        return map(_record, self.database.each_named_row(statement, since=since.isoformat(), now=now, **values))

    def daily(self, query: SnapshotQuery, since: date) -> tuple[Tally, ...]:
        rows = self.database.named_rows(_DAILY.format(chosen=_chosen(query)), since=str(since), member=query.member)
        return tuple(Tally.model_validate_json(row["tally"]) for row in rows)

    def expect_changes(self, member: str, digests: Mapping[str, str]) -> list[str]:
        """Keeps only these changes, and gives those that are missing or out of date."""
        database, listed = self.database, json.dumps(list(digests))
        database.execute(f"DELETE FROM changes WHERE member = ? AND id NOT IN {LISTED}", member, listed)
        database.execute("INSERT OR IGNORE INTO changes (member, id) SELECT ?, value FROM json_each(?)", member, listed)
        rows = database.rows("SELECT id, digest FROM changes WHERE member = ?", member)
        return [row["id"] for row in rows if row["digest"] != digests[row["id"]]]

    def save_change(self, member: str, change: Change) -> None:
        """Stores only a change that `expect_changes` listed, which bounds their number."""
        statement = "UPDATE changes SET digest = ?, content = ? WHERE member = ? AND id = ?"
        self.database.execute(statement, change.digest, change.model_dump_json(), member, change.detail.id)

    def changes_as_json(self, start: str, member: str | None) -> list[tuple[str, str]]:
        """Up to two members, each with a `Change` whose id has this start."""
        rows = self.database.rows(
            "SELECT member, content FROM changes WHERE id >= ?1 AND id < ?1 || char(1114111) AND content IS NOT NULL "
            "AND (?2 IS NULL OR member = ?2) LIMIT 2",
            *(start, member),
        )
        return [(row["member"], row["content"]) for row in rows]


def _chosen(query: SnapshotQuery) -> str:
    return "name = :member" if query.member else "true"


def _columns(tally: Tally) -> tuple[object, ...]:
    figures = (tally.tokens, tally.unpriced_tokens, tally.cost_usd, tally.opened, tally.merged, tally.declined)
    if not isinstance(tally, BriefTally):
        return False, tally.loop, tally.engine, "", "", str(tally.day), *figures, 0, None, None
    used = (tally.calls, tally.first_used.isoformat(), tally.last_used.isoformat())
    return True, tally.loop, tally.engine, tally.phase, tally.brief, str(tally.day), *figures, *used


def _record(row: dict[str, Any]) -> str:
    facts = {"name": row["name"], "platform": row["platform"], "heard_at": row["heard_at"] and int(row["heard_at"])}
    facts |= {name: bool(row[name]) for name in ("is_silent", "is_paused")}
    history = "".join(f',"{name}":[{row[name] or ""}]' for name in _HISTORY)
    report = f"{row['report'][:-1]}{history}}}" if row["report"] else "null"
    return f'{json.dumps(facts)[:-1]},"setbacks":{row["setbacks"] or "{}"},"report":{report}}}'
