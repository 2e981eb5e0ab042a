"""When to try again a write to the forge that no run depends on."""

from datetime import datetime, timedelta

from touchstone.core.answers import Value
from touchstone.system import clock

_LONGEST_WAIT_HOURS = 24


class Tries(Value):
    """The first retry is at the next wake. Later ones wait an hour, then twice as long each time, up to a day."""

    count: int = 0
    last: datetime | None = None

    def is_due(self) -> bool:
        if self.last is None or self.count < 2:
            return True
        return abs(clock.now() - self.last) >= timedelta(hours=min(2 ** (self.count - 2), _LONGEST_WAIT_HOURS))

    def and_one(self) -> "Tries":
        return Tries(count=self.count + 1, last=clock.now())
