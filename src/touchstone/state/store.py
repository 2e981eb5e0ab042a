"""A repository with its state open."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from touchstone.app.repository import Repository
from touchstone.core.errors import UsageError
from touchstone.core.reporting.report import Setback
from touchstone.pipeline import holds
from touchstone.state import setbacks
from touchstone.state.database import Database
from touchstone.state.jobs import JobQueue
from touchstone.state.ledger import Ledger
from touchstone.state.schedule import ScheduleStore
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

    def report_health(self, busy_seconds: float | None = None) -> None:
        """For the container's health check, which cannot afford to load the configuration."""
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
        """A loop that a person has paused needs nothing of them."""
        paused = holds.pause_of(loop, self.schedule, self.repository.state)
        return None if paused else setbacks.of_loop(self.database, loop)


@contextmanager
def open_store(repository: Repository, *, create: bool = True) -> Iterator[Store]:
    with repository.state.open(repository.name, create=create) as database:
        yield Store(repository, database)


def check_loop_exists(repository: Repository, name: str) -> None:
    if name not in repository.settings.loop:
        known = ", ".join(repository.settings.loop) or "none"
        raise UsageError("unknown-loop", f'there is no loop "{name}"; the configured loops are: {known}')
