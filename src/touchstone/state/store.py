"""A repository's state, open for reading and writing."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from touchstone.core.reporting.report import Setback
from touchstone.state import holds, setbacks
from touchstone.state.coverage import CoverageStore
from touchstone.state.database import Database
from touchstone.state.jobs import JobQueue
from touchstone.state.ledger import Ledger
from touchstone.state.repository import Repository
from touchstone.state.schedule import Hold, ScheduleStore
from touchstone.system import clock, folders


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

    def transaction(self) -> AbstractContextManager[None]:
        return self.database.transaction()

    def pause_of(self, loop: str) -> Hold | None:
        if (file := self.repository.state.pause_file).exists():
            return Hold("paused", f"paused by the file {file}")
        return self.schedule.hold(holds.pause_subject(None)) or self.schedule.hold(holds.pause_subject(loop))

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
