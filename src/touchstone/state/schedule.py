"""Stores each loop's slot, and the pauses and cooldowns that stop runs."""

from dataclasses import dataclass
from datetime import datetime

from touchstone.core.slots import Slot, still_waits
from touchstone.state.database import Database
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show


@dataclass(frozen=True)
class Hold:
    """A pause or a cooldown. With no `until`, it lasts until someone lifts it."""

    reason: str
    detail: str
    until: datetime | None = None


class ScheduleStore:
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

    def hold(self, subject: str) -> Hold | None:
        for row in self._database.rows("SELECT * FROM holds WHERE subject = ?", subject):
            until = _time(row["until"])
            if until is None or still_waits(until, clock.now()):
                return Hold(row["reason"], row["detail"], until)
        return None

    def pauses(self) -> dict[str, Hold]:
        rows = self._database.rows("SELECT * FROM holds WHERE until IS NULL")
        return {row["subject"]: Hold(row["reason"], row["detail"]) for row in rows}

    def place_hold(self, subject: str, hold: Hold) -> None:
        detail = safe_to_show(hold.detail)
        self._database.put("holds", subject=subject, reason=hold.reason, detail=detail, until=_text(hold.until))

    def lift_hold(self, subject: str) -> None:
        self._database.execute("DELETE FROM holds WHERE subject = ?", subject)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _text(time: datetime | None) -> str | None:
    return time.isoformat() if time else None
