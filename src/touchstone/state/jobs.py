"""The tasks that are begun or asked for, and not yet ended."""

from touchstone.core.run_state import Progress, Task
from touchstone.state.database import Database


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def progress(self, task: Task) -> Progress | None:
        return next(iter(self._saved("WHERE task = ?", task.key)), None)

    def unfinished(self) -> list[Progress]:
        return self._saved("")

    def publications(self) -> list[Progress]:
        """Those that have only their publishing left."""
        return self._saved("WHERE publishing")

    def save_progress(self, progress: Progress) -> None:
        publishing = progress.publication is not None
        self._database.put(
            "progress", task=progress.task.key, publishing=publishing, content=progress.model_dump_json()
        )

    def drop_progress(self, task: Task) -> None:
        self._database.execute("DELETE FROM progress WHERE task = ?", task.key)

    def requests(self) -> list[Task]:
        """Tasks that were asked for outside any schedule. Each stays until a run has dealt with it."""
        rows = self._database.rows("SELECT content FROM requests ORDER BY rowid")
        return [Task.model_validate_json(row["content"]) for row in rows]

    def request_for(self, task: Task) -> Task | None:
        return next((request for request in self.requests() if request.key == task.key), None)

    def request(self, task: Task) -> None:
        self._database.put("requests", task=task.key, content=task.model_dump_json())

    def drop_request(self, task: Task) -> None:
        self._database.execute("DELETE FROM requests WHERE task = ?", task.key)

    def _saved(self, condition: str, *values: object) -> list[Progress]:
        rows = self._database.rows(f"SELECT content FROM progress {condition}", *values)
        return [Progress.model_validate_json(row["content"]) for row in rows]
