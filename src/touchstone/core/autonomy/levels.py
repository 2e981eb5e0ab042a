"""The levels, and where a loop stands among them."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from touchstone.core.answers import Value

Level = Literal["shadow", "draft", "ready", "merge"]
LEVELS: tuple[Level, ...] = get_args(Level)
THRESHOLDS: dict[Level, float] = {"draft": 0.40, "ready": 0.65, "merge": 0.80}
"""What the lower bound of the acceptance rate must reach for each level."""
_Count = Annotated[int, Field(ge=0, lt=10**9)]


def lowest(*levels: Level) -> Level:
    return min(levels, key=LEVELS.index)


def step(level: Level, by: int) -> Level:
    return LEVELS[min(max(LEVELS.index(level) + by, 0), len(LEVELS) - 1)]


class Standing(Value):
    """A loop's level and its evidence. The counts are those of its present model and brief."""

    level: Level
    ceiling: Level
    why: str
    """What last set the level."""
    accepted: _Count = 0
    declined: _Count = 0
    lower_bound: Annotated[float, Field(ge=0, le=1)] = 0
    on_probation: bool = False
    next_level: Level | None = None
    acceptances_needed: _Count = 0

    @property
    def evidence(self) -> str:
        if not self.accepted + self.declined:
            return "no verdict yet"
        return f"{self.accepted} accepted, {self.declined} declined; lower bound {self.lower_bound:.0%}"

    @property
    def next_step(self) -> str:
        if self.next_level is None:
            return "it is at its ceiling"
        needed = f"{self.acceptances_needed} more accepted in a row"
        return f"{self.next_level} needs a lower bound of {THRESHOLDS.get(self.next_level, 0):.0%}: {needed}"
