"""Schedules as wall-clock intent in a time zone, and the instants they name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

DAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_FORMS = 'write "hourly", "hourly@MM", "daily@HH:MM" or "weekly@DAY,HH:MM"'
_CLOCK = r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{1,2})"
_PATTERNS = (
    r"HOURLY(@:?(?P<minute>[0-9]{1,2}))?",
    rf"DAILY@{_CLOCK}",
    rf"WEEKLY@(?P<day>[A-Z]+),{_CLOCK}",
)


@dataclass(frozen=True)
class Schedule:
    minute: int
    hour: int | None = None
    weekday: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        compact = "".join(text.split()).upper()
        match = next(filter(None, (re.fullmatch(pattern, compact) for pattern in _PATTERNS)), None)
        if match is None:
            raise ValueError(f'"{text}" is not a schedule; {_FORMS}')
        parts = match.groupdict()
        minute, day = int(parts["minute"] or 0), parts.get("day")
        hour = int(parts["hour"]) if "hour" in parts else None
        if hour is not None and hour > 23:
            raise ValueError(f'"{text}" has hour {hour}; use 00 to 23')
        if minute > 59:
            raise ValueError(f'"{text}" has minute {minute}; use 00 to 59')
        if day is not None and day not in DAYS:
            raise ValueError(f'"{text}" has an unknown day; use one of {", ".join(DAYS)}')
        return cls(minute, hour, DAYS.index(day) if day else None)

    def __str__(self) -> str:
        if self.hour is None:
            return f"hourly@{self.minute:02}"
        clock = f"{self.hour:02}:{self.minute:02}"
        return f"daily@{clock}" if self.weekday is None else f"weekly@{DAYS[self.weekday]},{clock}"

    def latest(self, now: datetime, zone: tzinfo) -> datetime:
        """The last slot at or before `now`, in UTC. Missed periods collapse into it."""
        return max(slot for slot in self._slots_around(now, zone) if slot <= now)

    def following(self, now: datetime, zone: tzinfo) -> datetime:
        """The first slot after `now`, in UTC."""
        return min(slot for slot in self._slots_around(now, zone) if slot > now)

    def _slots_around(self, now: datetime, zone: tzinfo) -> Iterator[datetime]:
        today = now.astimezone(zone).date()
        reach = 2 if self.weekday is None else 8
        hours = range(24) if self.hour is None else (self.hour,)
        for day in (today + timedelta(days=offset) for offset in range(-reach, reach + 1)):
            if self.weekday not in (None, day.weekday()):
                continue
            for hour in hours:
                # With fold 0, a repeated time is its first occurrence and a skipped one moves past the gap.
                first = datetime.combine(day, time(hour, self.minute), zone)
                yield first.astimezone(UTC)
                second = first.replace(fold=1).astimezone(UTC)
                if self.hour is None and second > first.astimezone(UTC):
                    yield second
