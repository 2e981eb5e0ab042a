"""What the runner has still to do: slots, unfinished work, and what is holding it back."""

from dataclasses import dataclass
from datetime import datetime

from touchstone.core.slots import Slot
from touchstone.state.database import Database
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show


@dataclass(frozen=True)
class Hold:
    """A pause or a cooldown. With no `until`, it lasts until someone lifts it."""

    reason: str
    detail: str
    until: datetime | None = None


class Agenda:
    def __init__(self, database: Database) -> None:
        self._database = database

    def slot(self, loop: str) -> Slot | None:
        for row in self._database.rows("SELECT * FROM slots WHERE loop = ?", loop):
            due_at = datetime.fromisoformat(row["due_at"])
            return Slot(row["schedule"], due_at, bool(row["done"]), row["tries"], row["waits"], _time(row["retry_at"]))
        return None

    def save_slot(self, loop: str, slot: Slot) -> None:
        self._database.put(
            "slots",
            loop=loop,
            schedule=slot.schedule,
            due_at=slot.due_at.isoformat(),
            done=slot.done,
            tries=slot.tries,
            waits=slot.waits,
            retry_at=_text(slot.retry_at),
        )

    def progress(self, task: str) -> str | None:
        rows = self._database.rows("SELECT content FROM progress WHERE task = ?", task)
        return rows[0]["content"] if rows else None

    def unfinished(self) -> list[str]:
        return [row["content"] for row in self._database.rows("SELECT content FROM progress")]

    def publications(self) -> list[str]:
        """The progress of every task that has only its publishing left."""
        return [row["content"] for row in self._database.rows("SELECT content FROM progress WHERE publishing")]

    def save_progress(self, task: str, content: str, *, publishing: bool) -> None:
        self._database.put("progress", task=task, publishing=publishing, content=content)

    def drop_progress(self, task: str) -> None:
        self._database.execute("DELETE FROM progress WHERE task = ?", task)

    def requests(self) -> list[str]:
        """Tasks that were asked for outside any schedule. Each stays until a run has dealt with it."""
        return [row["content"] for row in self._database.rows("SELECT content FROM requests ORDER BY rowid")]

    def request(self, task: str, content: str) -> None:
        self._database.put("requests", task=task, content=content)

    def drop_request(self, task: str) -> None:
        self._database.execute("DELETE FROM requests WHERE task = ?", task)

    def hold(self, subject: str) -> Hold | None:
        for row in self._database.rows("SELECT * FROM holds WHERE subject = ?", subject):
            until = _time(row["until"])
            if until is None or until > clock.now():
                return Hold(row["reason"], row["detail"], until)
        return None

    def place_hold(self, subject: str, hold: Hold) -> None:
        detail = safe_to_show(hold.detail)
        self._database.put("holds", subject=subject, reason=hold.reason, detail=detail, until=_text(hold.until))

    def lift_hold(self, subject: str) -> None:
        self._database.execute("DELETE FROM holds WHERE subject = ?", subject)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _text(time: datetime | None) -> str | None:
    return time.isoformat() if time else None
