"""What a repository tells its operator. The runner keeps it in a file, so that reading it starts no process."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, computed_field

from touchstone.core.answers import Value
from touchstone.core.autonomy.levels import Standing
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting import reasons

REPORT_FILE = "report.json"
REPORTED_DAYS = 366

Health = Literal[
    "healthy",
    "starting",
    "paused",
    "failing",
    "overdue",
    "not-started",
    "stuck",
    "down",
    "missing",
    "unknown",
    "silent",
]
FINE: tuple[Health, ...] = ("healthy", "starting", "paused")
# A report comes from a container, so it holds only what can be sorted, added up and printed.
Moment = Annotated[AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))]
Count = Annotated[int, Field(ge=0, lt=10**18)]


class RunSummary(Value):
    loop: str
    started_at: Moment
    finished_at: Moment
    outcome: str
    reason: str
    detail: str
    finding: str | None


class Setback(Value):
    """Why the latest runs or wakes failed. `times` counts the failures in a row that were of the same kind."""

    cause: str
    detail: str
    times: Count = 1
    since: Moment
    finding: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_person(self) -> bool:
        return reasons.needs_person(self.cause, self.times)


class LoopSummary(Value):
    name: str
    next_due: Moment | None
    paused: bool
    failing: bool
    last_run: RunSummary | None
    setback: Setback | None = None
    autonomy: Standing | None = None


class FindingSummary(Value):
    id: str
    loop: str
    state: str
    title: str
    risk: str
    draft: bool
    url: str | None
    proof: str | None
    found_at: Moment
    trouble: str | None = None


class Tally(Value):
    """Usage and pull requests for one UTC day, loop and engine. `cost_usd` leaves out `unpriced_tokens`."""

    day: date
    loop: str
    engine: str
    tokens: Count = 0
    unpriced_tokens: Count = 0
    cost_usd: Annotated[float, Field(ge=0, lt=1e12)] = 0
    opened: Count = 0
    merged: Count = 0
    declined: Count = 0
    reverted: Count = 0
    """How many of `merged` were later reverted."""


class BriefTally(Tally):
    """A tally for one phase and one version of its brief. `brief` is a digest."""

    phase: str
    brief: str
    calls: Count = 0
    first_used: Moment
    last_used: Moment


class Report(Value):
    """The content of report.json. `runs` are newest first; `findings` are open, just refused, or await a verdict."""

    version: Literal[1] = 1
    repository: str
    written_at: Moment
    loops: tuple[LoopSummary, ...]
    runs: tuple[RunSummary, ...]
    findings: tuple[FindingSummary, ...]
    tallies: tuple[Tally, ...]
    briefs: tuple[BriefTally, ...] = ()
    tallied_to: str = ""
    """The ledger's position when `tallies` and `briefs` were added up."""
    wake_seconds: Annotated[int, Field(gt=0, lt=10**8)] = 3600
    """How often the runner is woken, or at least how often it is expected to be."""


class Repair(Value):
    """One thing that a person must fix, and the next step."""

    reason: str
    problem: str
    next: str
    loops: tuple[str, ...] = ()
    finding: str | None = None
    since: Moment | None = None


class MemberView(Value):
    """A member as it is shown. `problems` say why it is unhealthy or has no report, and include each repair's."""

    name: str
    health: Health
    problems: tuple[str, ...] = ()
    repairs: tuple[Repair, ...] = ()
    report: Report | None = None
    is_elsewhere: Annotated[bool, Field(exclude=True)] = False
    """Whether it reports to the hub from outside Compose, and so has no container."""


def next_due(loops: Iterable[LoopSummary]) -> datetime | None:
    return min((loop.next_due for loop in loops if loop.next_due and not loop.paused), default=None)


def open_pull_requests(report: Report) -> int:
    return sum(finding.state in OPEN_STATES for finding in report.findings)


def standings(report: Report | None) -> dict[str, Standing]:
    """Of the loops that earn their autonomy."""
    return {loop.name: loop.autonomy for loop in (report.loops if report else ()) if loop.autonomy}
