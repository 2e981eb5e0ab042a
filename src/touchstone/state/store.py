"""A repository's state, open for reading and writing, with its queue of jobs."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from pydantic import ConfigDict, TypeAdapter

from touchstone.config.loop import Loop
from touchstone.core.autonomy.levels import Level, Standing
from touchstone.core.job import Job
from touchstone.core.reporting.report import Setback
from touchstone.core.run_state import SavedState, Verified
from touchstone.state import holds, setbacks
from touchstone.state.assignments import AssignmentStore
from touchstone.state.autonomy import AutonomyStore
from touchstone.state.coverage import CoverageStore
from touchstone.state.database import Database
from touchstone.state.leads import LeadStore
from touchstone.state.ledger import Ledger
from touchstone.state.repository import Repository
from touchstone.state.schedule import Hold, ScheduleStore
from touchstone.system import clock, folders

_SAVED: TypeAdapter[SavedState] = TypeAdapter(SavedState, config=ConfigDict(defer_build=True))


class JobQueue:
    """The jobs that have been asked for, and the saved states of those that have begun."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def saved(self, job: Job) -> SavedState | None:
        return next(iter(self._saved("WHERE task = ?", job.key)), None)

    def unfinished(self) -> list[SavedState]:
        return self._saved("")

    def publications(self) -> list[Verified]:
        return [state for state in self._saved("WHERE publishing") if isinstance(state, Verified)]

    def save(self, state: SavedState) -> None:
        publishing = isinstance(state, Verified)
        self._database.put("progress", task=state.job.key, publishing=publishing, content=state.model_dump_json())

    def drop_saved(self, job: Job) -> None:
        self._database.execute("DELETE FROM progress WHERE task = ?", job.key)

    def requests(self) -> list[Job]:
        """Jobs that were asked for outside any schedule. Each stays until a run has dealt with it."""
        rows = self._database.rows("SELECT content FROM requests ORDER BY rowid")
        return [Job.model_validate_json(row["content"]) for row in rows]

    def request_for(self, job: Job) -> Job | None:
        return next((request for request in self.requests() if request.key == job.key), None)

    def request(self, job: Job) -> None:
        self._database.put("requests", task=job.key, content=job.model_dump_json())

    def drop_request(self, job: Job) -> None:
        self._database.execute("DELETE FROM requests WHERE task = ?", job.key)

    def _saved(self, condition: str, *values: object) -> list[SavedState]:
        rows = self._database.rows(f"SELECT content FROM progress {condition}", *values)
        return [_SAVED.validate_json(row["content"]) for row in rows]


@dataclass(frozen=True)
class Store:
    repository: Repository
    database: Database

    @property
    def schedule(self) -> ScheduleStore:
        return ScheduleStore(self.database)

    @property
    def jobs(self) -> JobQueue:
        return JobQueue(self.database)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.database)

    @property
    def coverage(self) -> CoverageStore:
        return CoverageStore(self.database)

    @property
    def leads(self) -> LeadStore:
        return LeadStore(self.database)

    @property
    def assignments(self) -> AssignmentStore:
        return AssignmentStore(self.database)

    @property
    def autonomy(self) -> AutonomyStore:
        return AutonomyStore(self.database)

    def level(self, loop: str) -> Level | None:
        """None for a loop that does not earn its autonomy."""
        return self.autonomy.ladder(self.repository.loop(loop)).level if self._earns(loop) else None

    def standing(self, loop: str) -> Standing | None:
        return self.autonomy.ladder(self.repository.loop(loop)).standing() if self._earns(loop) else None

    def _earns(self, loop: str) -> bool:
        settings = self.repository.settings.loop.get(loop)
        return bool(settings and settings.autonomy)

    def opens_only_drafts(self, loop: str) -> bool:
        return self.level(loop) in ("shadow", "draft")

    def is_shadow(self, loop: str) -> bool:
        """Whether its new changes are kept instead of published, by its setting or by its level."""
        return self.repository.settings.loop[loop].shadow or self.level(loop) == "shadow"

    def loop_for(self, job: Job) -> Loop:
        """The job's loop at its present level. A pull request that is already open gets its follow-ups at any level."""
        loop = self.repository.loop(job.loop)
        return loop.in_shadow() if not job.follow_up and self.level(job.loop) == "shadow" else loop

    def transaction(self) -> AbstractContextManager[None]:
        return self.database.transaction()

    def pause_of(self, loop: str) -> Hold | None:
        if (file := self.repository.state.pause_file).exists():
            return Hold("paused", f"paused by the file {file}")
        return self.schedule.hold(holds.pause_subject(None)) or self.schedule.hold(holds.pause_subject(loop))

    def may_write_for(self, loop: str) -> bool:
        """Nothing is written to the forge for a shadow loop or a paused one.

        A loop whose level is shadow still looks after the pull requests that it has.
        """
        settings = self.repository.settings.loop.get(loop)
        if self.level(loop) == "shadow" and not any(each.loop == loop and each.url for each in self.ledger.findings()):
            return False
        return not (settings and settings.shadow) and not self.pause_of(loop)

    def contents(self) -> dict[str, set[tuple[object, ...]]]:
        """Every row, to tell whether anything has changed. Writing the same value again changes the file."""
        rows = self.database.rows
        tables = [row["name"] for row in rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {table: {tuple(row.values()) for row in rows(f"SELECT * FROM {table}")} for table in tables}

    def report_health(self, busy_seconds: float | None = None) -> None:
        """Write the file that the container's health check reads, as that cannot afford to load the configuration."""
        health = {
            "failing_loops": [name for name in self.repository.settings.loop if self.is_failing(name)],
            "busy_until": None if busy_seconds is None else int(clock.now().timestamp() + busy_seconds),
        }
        file, content = self.repository.state.health, json.dumps(health).encode()
        if not file.exists() or file.read_bytes() != content:
            folders.write_privately(file, content)

    def is_failing(self, loop: str) -> bool:
        setback = self.setback_of(loop)
        return bool(setback and setback.needs_person)

    def setback_of(self, loop: str) -> Setback | None:
        """The loop's present setback; None if it has none or is paused."""
        paused = self.pause_of(loop)
        return None if paused else setbacks.of_loop(self.database, loop)


@contextmanager
def open_store(repository: Repository, *, create: bool = True) -> Iterator[Store]:
    with repository.state.open(repository.name, create=create) as database:
        yield Store(repository, database)
