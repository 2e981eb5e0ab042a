"""The jobs that have been asked for, and the saved states of those that have begun."""

from pydantic import ConfigDict, TypeAdapter

from touchstone.core.job import Job
from touchstone.core.run_state import SavedState, Verified
from touchstone.state.database import Database

_SAVED: TypeAdapter[SavedState] = TypeAdapter(SavedState, config=ConfigDict(defer_build=True))


class JobQueue:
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
