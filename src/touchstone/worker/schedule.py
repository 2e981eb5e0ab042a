"""When each loop is next due."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from touchstone.core.schedule import Schedule
from touchstone.core.slots import Slot, current_slot, next_due
from touchstone.state.schedule import Hold
from touchstone.state.store import Store


class LoopTiming(NamedTuple):
    """A loop without a schedule has no `slot` and no `next_due`."""

    name: str
    pause: Hold | None
    slot: Slot | None = None
    next_due: datetime | None = None


def loop_timings(store: Store, now: datetime) -> list[LoopTiming]:
    """Every loop, in running order: the lowest priority number, then the most overdue, then by name."""
    loops = store.repository.settings.loop
    found = (_timing(store, name, now) for name in loops)
    return sorted(
        found, key=lambda loop: (loops[loop.name].priority, loop.slot.due_at if loop.slot else now, loop.name)
    )


def _timing(store: Store, name: str, now: datetime) -> LoopTiming:
    settings = store.repository.settings
    pause = store.pause_of(name)
    if (text := settings.loop[name].schedule) is None:
        return LoopTiming(name, pause)
    schedule, zone = Schedule.parse(text), ZoneInfo(settings.timezone)
    slot = current_slot(schedule, zone, store.schedule.slot(name), now)
    return LoopTiming(name, pause, slot, next_due(slot, schedule, zone, now).astimezone(zone))
