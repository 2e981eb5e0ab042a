"""The shared rules and campaigns that the hub has handed over, and how far each has come."""

from datetime import datetime
from typing import Literal, NamedTuple

from touchstone.core.answers import Value
from touchstone.core.hub.assignments import pull_request_key
from touchstone.core.job import Job
from touchstone.core.leads import Assignment
from touchstone.core.outcomes import FindingRecord, Outcome
from touchstone.state.database import Database
from touchstone.state.leads import MOST_TRIES


class AssignmentRecord(Value):
    """A withdrawn one has no `assignment`. It keeps its counts, so that a repeated order repeats no work."""

    id: str
    assignment: Assignment | None = None
    action: Literal["preview", "run", "close"] = "preview"
    merge: tuple[str, ...] = ()
    """The keys of the pull requests that the operator has said to merge."""
    refusals: dict[str, str] = {}
    """Why a finding's pull request was not merged or closed."""
    leads: int | None = None
    """How many leads await a run. None before the first search, and again after each run of a rule."""
    matches: int | None = None
    places: tuple[str, ...] = ()
    tries: int = 0
    """How many runs may have cost money."""
    allowed_tries: int | None = None
    """Set by the first preview or search, so that the assignment never costs more than was estimated."""
    failures: int = 0
    """How many failures in a row cost nothing."""
    retry_at: datetime | None = None
    runs: tuple[int, ...] = ()
    """The ledger's runs that have begun, and that the counts above leave out."""
    has_ended: bool = False
    has_failed: bool = False
    """Whether its last try, or whatever ended it, was a failure."""
    is_reported: bool = False
    """Whether it ended before the state was lost, so that only the hub knows how."""
    detail: str = ""

    def changed(self, **values: object) -> "AssignmentRecord":
        return self.model_copy(update=values)

    def order_for(self, finding: FindingRecord) -> Literal["merge", "close"] | None:
        """What is to be done with the finding's pull request."""
        if self.assignment and self.action == "close":
            return "close"
        return "merge" if pull_request_key(finding.id, finding.number) in self.merge else None


class EndedRun(NamedTuple):
    """`has_spent` also holds for a call whose cost is unknown."""

    outcome: Outcome
    reason: str
    cause: str
    detail: str
    called_engine: bool
    has_spent: bool


class AssignmentStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def records(self) -> list[AssignmentRecord]:
        """Campaigns first, and then the oldest."""
        found = self._read("")
        return sorted(found, key=lambda record: not (record.assignment and record.assignment.campaign))

    def record(self, name: str | None) -> AssignmentRecord | None:
        return next(iter(self._read("WHERE id = ?", name)), None) if name else None

    def behind(self, job: Job) -> Assignment | None:
        """The job's assignment, or that of the pull request which it revises, while the hub still asks for it."""
        if job.follow_up is None:
            return job.assignment
        rows = self._database.rows("SELECT assignment FROM findings WHERE id = ?", job.follow_up.finding)
        record = self.record(rows[0]["assignment"]) if rows else None
        return record.assignment if record else None

    def save(self, record: AssignmentRecord) -> None:
        if record != self.record(record.id):
            statement = "INSERT INTO assignments VALUES (?1, ?2) ON CONFLICT DO UPDATE SET content = ?2"
            self._database.execute(statement, record.id, record.model_dump_json())

    def delete(self, name: str) -> None:
        self._database.execute("DELETE FROM assignments WHERE id = ?", name)

    def note_run(self, name: str, run: int) -> None:
        """Call it before the run does anything, so that a run which is killed counts too."""
        self._database.execute("UPDATE runs SET assignment = ? WHERE id = ?", name, run)
        if record := self.record(name):
            self.save(record.changed(runs=(*record.runs, run)))

    def reopen(self, name: str) -> None:
        """Allows the assignment the tries for one more pull request, if the hub still asks for it."""
        record = self.record(name)
        if record is None or record.assignment is None:
            return
        afresh = {"has_ended": False, "has_failed": False, "is_reported": False, "failures": 0, "retry_at": None}
        allowed = max(record.allowed_tries or 0, record.tries) + MOST_TRIES
        self.save(record.changed(**afresh, leads=None, allowed_tries=allowed, detail=""))

    def findings(self) -> list[str]:
        """The ids of the findings that came from any assignment, newest first."""
        rows = self._database.rows("SELECT id FROM findings WHERE assignment IS NOT NULL ORDER BY found_at DESC, id")
        return [row["id"] for row in rows]

    def ended_run(self, run: int) -> EndedRun | None:
        rows = self._database.rows(
            "SELECT outcome, reason, coalesce(cause, reason) AS cause, detail, "
            "EXISTS (SELECT 1 FROM usage WHERE run = ?1) AS called_engine, "
            "EXISTS (SELECT 1 FROM usage WHERE run = ?1 "
            "AND coalesce(booked_tokens, input_tokens + cached_tokens + output_tokens)) AS has_spent "
            "FROM runs WHERE id = ?1 AND outcome IS NOT NULL",
            run,
        )
        return EndedRun(**rows[0]) if rows else None

    def last_concluded_run(self) -> int:
        """The latest run that ended without a failure, or that found the repository's visibility changed."""
        rows = self._database.rows(
            "SELECT id FROM runs WHERE outcome IN ('completed', 'no_change', 'rehearsed') OR reason = 'rule-private' "
            "ORDER BY id DESC LIMIT 1"
        )
        return int(rows[0]["id"]) if rows else 0

    def _read(self, condition: str, *values: object) -> list[AssignmentRecord]:
        rows = self._database.rows(f"SELECT content FROM assignments {condition} ORDER BY rowid", *values)
        return [AssignmentRecord.model_validate_json(row["content"]) for row in rows]
