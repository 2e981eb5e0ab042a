"""What the operator asks of the hub, and what it answers."""

from typing import Annotated

from pydantic import Field

from touchstone.core.answers import Value
from touchstone.core.hub.messages import Name, Pause, Platform
from touchstone.core.reporting.overview import RECENT_DAYS, FleetUse
from touchstone.core.reporting.report import REPORTED_DAYS, Moment, Repair, Report, Setback, Tally
from touchstone.core.reporting.spread import Spread

MOST_PAUSED_AT_ONCE = 1000


class SnapshotQuery(Value):
    """Tallies are added up over `days`.

    At most `runs` runs are sent for the whole fleet, but at least one for each member.
    """

    member: Name | None = None
    days: Annotated[int, Field(ge=1, le=REPORTED_DAYS)] = RECENT_DAYS
    runs: Annotated[int, Field(ge=0, le=10_000)] = 0
    briefs: bool = False
    daily: bool = False
    spread: bool = False


class MemberRecord(Value):
    name: str
    platform: Platform
    heard_at: Moment | None
    is_silent: bool
    is_paused: bool
    """Whether the hub holds a pause of all its loops that the member has not applied yet."""
    setbacks: dict[str, Setback]
    report: Report | None


class Snapshot(Value):
    """`repairs` are the hub's own."""

    use: FleetUse
    repairs: tuple[Repair, ...]
    daily: tuple[Tally, ...]
    members: tuple[MemberRecord, ...]
    spread: Spread | None = None


class ChangeQuery(Value):
    """`finding` may be the start of an id."""

    finding: Name
    member: Name | None = None


class PauseOrder(Value):
    """`members` get the pause. Those that are `told` have had it directly, so an older one must not reach them."""

    pause: Pause
    members: Annotated[tuple[Name, ...], Field(max_length=MOST_PAUSED_AT_ONCE)] = ()
    told: Annotated[tuple[Name, ...], Field(max_length=MOST_PAUSED_AT_ONCE)] = ()
