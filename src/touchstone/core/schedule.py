"""Parses schedules, which are in a time zone's local time, and finds their slots."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    import cronsim
else:
    cronsim = LazyModule("cronsim")

DAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
FORMS = "hourly, daily@HH:MM, weekly@MON,THU,HH:MM, monthly@1,15,HH:MM or five cron fields"
_CLOCK = r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{1,2})"
_PATTERNS = (
    r"HOURLY(@:?(?P<minute>[0-9]{1,2}))?",
    rf"DAILY@{_CLOCK}",
    rf"WEEKLY@(?P<days>[A-Z,-]+),{_CLOCK}",
    rf"MONTHLY@(?P<dates>[A-Z0-9,]+),{_CLOCK}",
)
_CRON = re.compile(r"[0-9*]\S*( \S+){4}")
_LAST = "LAST"
_LONGEST = 200
# No change of the clocks is larger, so wall times that are further apart are in the order of their instants.
_CLOCK_CHANGE = timedelta(hours=25)


@dataclass(frozen=True)
class Schedule:
    """`text` is the same however it was typed. A slot is stored under it."""

    text: str
    cron: str

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        fields = " ".join(text.upper().split())
        if len(fields) > _LONGEST:
            raise ValueError(f"a schedule has at most {_LONGEST} characters; write {FORMS}")
        if _CRON.fullmatch(fields):
            return cls(fields, _checked_cron(fields))
        match = next(filter(None, (re.fullmatch(pattern, fields.replace(" ", "")) for pattern in _PATTERNS)), None)
        if match is None:
            raise ValueError(f'"{text}" is not a schedule; write {FORMS}')
        parts = match.groupdict()
        minute, hour = int(parts["minute"] or 0), int(parts.get("hour", 0))
        if hour > 23:
            raise ValueError(f'"{text}" has hour {hour}; use 00 to 23')
        if minute > 59:
            raise ValueError(f'"{text}" has minute {minute}; use 00 to 59')
        clock = f"{hour:02}:{minute:02}"
        if "days" in parts:
            days = _weekdays(text, parts["days"])
            return cls(f"weekly@{days},{clock}", f"{minute} {hour} * * {days}")
        if "dates" in parts:
            dates = _dates(text, parts["dates"])
            return cls(f"monthly@{dates},{clock}", f"{minute} {hour} {dates.replace(_LAST, 'L')} * *")
        if "hour" in parts:
            return cls(f"daily@{clock}", f"{minute} {hour} * * *")
        return cls(f"hourly@{minute:02}", f"{minute} * * * *")

    def __str__(self) -> str:
        return self.text

    def latest(self, now: datetime, zone: tzinfo) -> datetime:
        """The last slot at or before `now`, in UTC. It stands for all the periods that were missed."""
        return max(self._nearest(now, zone, earlier=True))

    def following(self, now: datetime, zone: tzinfo) -> datetime:
        """The first slot after `now`, in UTC."""
        return min(self._nearest(now, zone, earlier=False))

    def _nearest(self, now: datetime, zone: tzinfo, *, earlier: bool) -> Iterator[datetime]:
        """The slots on one side of `now`, until none can be nearer than one of them."""
        local, first = now.astimezone(zone).replace(tzinfo=None), None
        start = local + _CLOCK_CHANGE if earlier else local - _CLOCK_CHANGE
        for wall in cronsim.CronSim(self.cron, start, reverse=earlier):
            if first and abs(wall - first) > _CLOCK_CHANGE:
                return
            for slot in self._instants(wall, zone):
                if (slot <= now) == earlier:
                    first = first or wall
                    yield slot

    def _instants(self, wall: datetime, zone: tzinfo) -> Iterator[datetime]:
        # With fold 0, a repeated time is its first occurrence and a skipped one moves past the gap.
        first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        yield first
        if second > first and self.cron.split()[1] == "*":
            yield second


def _weekdays(text: str, typed: str) -> str:
    chosen: set[int] = set()
    for part in typed.split(","):
        ends = part.split("-")
        if len(ends) > 2 or not set(ends) <= set(DAYS):
            raise ValueError(f'"{text}" has an unknown day; use one of {", ".join(DAYS)}')
        first, last = DAYS.index(ends[0]), DAYS.index(ends[-1])
        chosen |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return ",".join(DAYS[day] for day in sorted(chosen))


def _dates(text: str, typed: str) -> str:
    parts = set(typed.split(","))
    if not all(part.isdecimal() and 1 <= int(part) <= 28 for part in parts - {_LAST}):
        raise ValueError(f'"{text}" has a date that is not in every month; use 1 to 28, or {_LAST}')
    return ",".join([*map(str, sorted({int(part) for part in parts - {_LAST}})), *(parts & {_LAST})])


def _checked_cron(fields: str) -> str:
    fix = "write the minute, hour, day of the month, month and day of the week"
    try:
        next(cronsim.CronSim(fields, datetime(2000, 1, 1)))
    except cronsim.CronSimError as error:
        raise ValueError(f'"{fields}" has a {str(error).lower()}; {fix}') from None
    except StopIteration:
        raise ValueError(f'"{fields}" names a day that never comes; {fix}') from None
    return fields
