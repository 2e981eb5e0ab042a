"""What a member and the hub say to each other. Members are not trusted, so every field has a bound."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, StringConstraints

from touchstone.core.answers import Value
from touchstone.core.reporting.change import MOST_CHANGES, ChangeDetail
from touchstone.core.reporting.report import Report, Setback

MOST_CALLS = 20_000
LONGEST_STEP_SECONDS = 7 * 24 * 3600
Platform = Literal["compose", "kubernetes", "actions", "host"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=300)]
Money = Annotated[float, Field(ge=0, le=1e9)]
Tokens = Annotated[int, Field(ge=0, le=10**14)]
Few = Annotated[int, Field(ge=0, le=10**6)]
Names = Annotated[tuple[Name, ...], Field(max_length=1000)]


class Amount(Value):
    usd: Money = 0
    tokens: Tokens = 0


class Call(Amount):
    """One engine call in the member's ledger. Until it is `settled`, it counts at its limit."""

    id: Name
    month: Annotated[str, StringConstraints(pattern=r"^\d{4}-\d\d$")]
    settled: bool


class Run(Value):
    """A run that wants its turn, or has it. `job` names it among the member's, and `seconds` is for its next step."""

    job: Name
    loop: Name
    priority: Few = 100
    merged: Few = 0
    declined: Few = 0
    opens: bool = True
    """Whether it may open a pull request, and so needs a place in the queue."""
    metered: bool = True
    urgent: bool = False
    """Whether a person waits for it, or part of it is paid for."""
    started: bool = False
    publishing: bool = False
    seconds: Annotated[int, Field(ge=0, le=LONGEST_STEP_SECONDS)] = 0


class Holdings(Value):
    """All that a member uses of the fleet's limits. Every request says it afresh, so a lost one does no harm.

    Only the process that holds the member's lock sends it. With no `run`, the member therefore has none.
    """

    calls: Annotated[tuple[Call, ...], Field(max_length=MOST_CALLS)] = ()
    pull_requests: Few = 0
    has_listed: bool = True
    """Whether this state has listed the forge's pull requests. A new or restored one may not know them all."""
    run: Run | None = None
    known_hub: Name | None = None
    """The id of the hub that last answered. Another id tells a hub that it has lost its volume."""
    applied: Names = ()
    """The ids of the hub's pauses that it has applied."""
    platform: Platform = "host"
    wake_seconds: Annotated[int, Field(gt=0, le=32 * 24 * 3600)] = 3600


class CheckIn(Value):
    holdings: Holdings
    due: Run | None = None
    """A run that the member would start now. If it is in the queue, this keeps it there."""
    ended: Name | None = None
    """A job that no longer waits."""
    passed_up: Names = ()
    """Jobs whose turn had come, and that the wake did not run."""


class Reservation(Value):
    holdings: Holdings
    id: Name
    wanted: Amount


class Pause(Value):
    """An operator's pause, or the lifting of one, on its way to a member. With no `loop`, it is for all."""

    id: Name
    loop: Name | None = None
    paused: bool = True
    reason: Annotated[str, StringConstraints(max_length=1000)] | None = None


class Refusal(Value):
    code: Literal["fleet-busy", "fleet-queue-full", "budget-spent"]
    message: str


class Reply(Value):
    hub: Name
    pauses: tuple[Pause, ...] = ()
    waiting: dict[str, Refusal] = {}
    """Why each of the member's waiting jobs cannot start yet."""
    offered: tuple[str, ...] = ()
    """The jobs whose turn has come."""
    refusal: Refusal | None = None
    granted: Amount = Amount()
    spent: Refusal | None = None
    """Set when the month's budget is gone."""


class Status(Value):
    """A member's health. Unless it `has_history`, the report's runs and tallies are left out."""

    report: Report | None
    has_history: bool = False
    setbacks: Annotated[dict[Name, Setback], Field(max_length=10)] = {}
    changes: Annotated[dict[Name, Name], Field(max_length=MOST_CHANGES)] | None = None
    """A digest for each change that has a page."""


class Wanted(Value):
    """What the hub lacks."""

    history: bool = False
    changes: tuple[str, ...] = ()


class Step(Value):
    at: Name
    kind: Name
    data: dict[str, JsonValue]


class Change(Value):
    """A change's page, and the events that `trace` shows for it."""

    digest: Name
    detail: ChangeDetail
    finding: dict[str, JsonValue]
    events: tuple[Step, ...]
