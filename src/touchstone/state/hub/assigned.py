"""Each member's part in a shared rule or a campaign: what it was told to do, and what it has reported."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from touchstone.core.hub.assignments import Action, Progress
from touchstone.core.reporting.spread import Counts, Participant
from touchstone.state.database import Database
from touchstone.state.hub.database import LISTED

_HAS_WORK = "stage IN ('previewed', 'working')"
_PULL_REQUESTS = "(open + drafts + merged + declined + closed)"
_COUNTS = f"""
    SELECT id, count(*) AS members, total(action = 'run' OR {_PULL_REQUESTS}) AS started,
        total(stage IS NULL OR (stage = 'working' AND action = 'preview')) AS unanswered,
        total(stage = 'previewed' AND action = 'preview') AS ready,
        total({_HAS_WORK} AND action = 'run') AS working,
        total(stage = 'done') AS done, total(stage = 'nothing-found') AS unaffected, total(stage = 'failed') AS failed,
        total(matches) AS matches, total(runs * ({_HAS_WORK})) AS runs, total(most_usd * ({_HAS_WORK})) AS most_usd,
        total(most_usd IS NULL AND runs > 0 AND {_HAS_WORK}) AS unpriced, total(open) AS open, total(drafts) AS drafts,
        total(merged) AS merged, total(declined) AS declined, total(closed) AS closed, total(refused) AS refused
    FROM assigned WHERE id IN {LISTED} GROUP BY id
"""


@dataclass(frozen=True)
class Assigned:
    database: Database

    def add(self, assignment: str, members: Iterable[str], action: Action) -> None:
        """A member that already has a part keeps it."""
        rows = [(assignment, member, action) for member in members]
        self.database.execute_many("INSERT OR IGNORE INTO assigned (id, member, action) VALUES (?, ?, ?)", rows)

    def keep_only(self, assignment: str, members: Sequence[str]) -> None:
        statement = f"DELETE FROM assigned WHERE id = ? AND member NOT IN {LISTED}"
        self.database.execute(statement, assignment, json.dumps(members))

    def start(self, assignment: str, members: Sequence[str]) -> None:
        statement = f"UPDATE assigned SET action = 'run' WHERE id = ? AND member IN {LISTED}"
        self.database.execute(statement, assignment, json.dumps(members))

    def order_merge(self, assignment: str, member: str, keys: Sequence[str]) -> None:
        statement = "UPDATE assigned SET merging = ? WHERE id = ? AND member = ?"
        self.database.execute(statement, json.dumps(keys), assignment, member)

    def forget_refusals(self, assignment: str, member: Participant) -> None:
        """Drops the refusals of an earlier order, and any that the member sends before it has the new one."""
        statement = "UPDATE assigned SET is_told = 0 WHERE id = ? AND member = ?"
        self.database.execute(statement, assignment, member.member)
        if member.progress:
            self.report(member.member, member.progress)

    def note_told(self, member: str) -> None:
        self.database.execute("UPDATE assigned SET is_told = 1 WHERE member = ? AND NOT is_told", member)

    def withdraw_rules(self, member: str, kept: Sequence[str]) -> None:
        """Forgets the member's part in every other shared rule, unless it has ended or has pull requests."""
        self.database.execute(
            f"DELETE FROM assigned WHERE member = ? AND id NOT IN {LISTED} AND id NOT IN (SELECT id FROM campaigns) "
            f"AND (stage IS NULL OR ({_HAS_WORK} AND NOT {_PULL_REQUESTS}))",
            *(member, json.dumps(kept)),
        )

    def stages_of(self, member: str) -> dict[str, str | None]:
        rows = self.database.rows("SELECT id, stage FROM assigned WHERE member = ?", member)
        return {row["id"]: row["stage"] for row in rows}

    def report(self, member: str, progress: Progress) -> bool:
        """Stores the member's progress, and says whether it has changed."""
        database = self.database
        if database.rows("SELECT 1 FROM assigned WHERE id = ? AND member = ? AND NOT is_told", progress.id, member):
            pulls = tuple(each.model_copy(update={"refusal": ""}) for each in progress.pull_requests)
            progress = progress.model_copy(update={"pull_requests": pulls})
        content = progress.model_dump_json()
        same = "SELECT 1 FROM assigned WHERE id = ? AND member = ? AND progress = ?"
        if database.rows(same, progress.id, member, content):
            return False
        latest = {each.finding: each for each in progress.pull_requests}.values()
        states = Counter(each.state for each in latest)
        refused = sum(bool(each.refusal) for each in latest if each.is_open)
        database.execute(
            "UPDATE assigned SET stage = ?, matches = ?, runs = ?, most_usd = ?, open = ?, drafts = ?, merged = ?, "
            "declined = ?, closed = ?, refused = ?, progress = ? WHERE id = ? AND member = ?",
            *(progress.stage, progress.matches, progress.runs, progress.most_usd, states["open"], states["draft"]),
            *(states["merged"], states["declined"], states["closed"], refused, content, progress.id, member),
        )
        return True

    def counts(self, assignments: Sequence[str]) -> dict[str, Counts]:
        rows = self.database.rows(_COUNTS, json.dumps(assignments))
        return dict.fromkeys(assignments, Counts()) | {row["id"]: Counts(**row) for row in rows}

    def participants(self, assignment: str, *, is_closed: bool = False) -> tuple[Participant, ...]:
        query = "SELECT member, action, progress, merging FROM assigned WHERE id = ? ORDER BY member"
        return tuple(
            Participant(
                member=row["member"],
                action="close" if is_closed else row["action"],
                progress=row["progress"] and Progress.model_validate_json(row["progress"]),
                merging=() if is_closed else json.loads(row["merging"]),
            )
            for row in self.database.rows(query, assignment)
        )

    def at_work(self, assignment: str) -> list[str]:
        query = f"SELECT member FROM assigned WHERE id = ? AND action = 'run' AND {_HAS_WORK}"
        return [row["member"] for row in self.database.rows(query, assignment)]
