"""When a loop is due, and what becomes of its slot after a run."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from touchstone.core.schedule import Schedule

TRIES = 3
LONGEST_HOLD = timedelta(hours=6)
"""The longest wait that a server may ask for. A stored one that ends later than this was set by a wrong clock."""
_CLOCK_ERROR = timedelta(days=1)
_FIRST_WAIT = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(hours=1)


@dataclass(frozen=True)
class Slot:
    """One period's run. `tries` counts the attempts that may have cost money; `waits`, all of them."""

    schedule: str
    due_at: datetime
    done: bool = False
    tries: int = 0
    waits: int = 0
    retry_at: datetime | None = None

    def covers(self, other: "Slot", now: datetime) -> bool:
        """Whether this slot stands for `other`: it is the same or a later period, but not over a day in the future."""
        return self.schedule == other.schedule and other.due_at <= self.due_at <= max(now + _CLOCK_ERROR, other.due_at)

    def claimed(self) -> "Slot":
        """The slot with one more try.

        That is counted first, so a run that kills its runner is not repeated for ever.
        """
        return replace(self, tries=self.tries + 1, retry_at=None)

    def released(self) -> "Slot":
        return replace(self, tries=self.tries - 1)

    def finished(self) -> "Slot":
        return replace(self, done=True, retry_at=None)

    def failed(self, now: datetime, at_least: float = 0) -> "Slot":
        if self.tries >= TRIES:
            return self.finished()
        backoff = min(_FIRST_WAIT * 2 ** min(self.waits, TRIES + 1), _LONGEST_WAIT)
        return replace(self, waits=self.waits + 1, retry_at=now + max(backoff, bounded_wait(at_least)))


def bounded_wait(seconds: float) -> timedelta:
    return timedelta(seconds=int(min(seconds, LONGEST_HOLD.total_seconds())))


def still_waits(until: datetime, now: datetime) -> bool:
    return now < until <= now + LONGEST_HOLD


def current_slot(schedule: Schedule, zone: tzinfo, recorded: Slot | None, now: datetime) -> Slot:
    """The recorded slot until a new period begins. A new or changed schedule is due at once."""
    latest = Slot(f"{schedule} {zone}", schedule.latest(now, zone))
    return recorded if recorded and recorded.covers(latest, now) else latest


def next_due(slot: Slot, schedule: Schedule, zone: tzinfo, now: datetime) -> datetime:
    following = schedule.following(max(now, slot.due_at), zone)
    if slot.done or slot.tries >= TRIES:
        return following
    if slot.retry_at and slot.retry_at > now + LONGEST_HOLD:
        return now
    return min(slot.retry_at or slot.due_at, following)
