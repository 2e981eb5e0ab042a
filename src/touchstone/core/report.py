"""What a repository tells its operator. The runner keeps it in a file, so that reading it starts no process."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from touchstone.core.answers import Value

REPORT_FILE = "report.json"
REPORTED_DAYS = 366

Health = Literal["healthy", "starting", "paused", "failing", "stuck", "down", "missing", "unknown"]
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


class LoopSummary(Value):
    name: str
    next_due: Moment | None
    paused: bool
    failing: bool
    last_run: RunSummary | None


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


class Tally(Value):
    """One UTC day of one loop and engine. `cost_usd` is for the tokens that are not `unpriced_tokens`."""

    day: date
    loop: str
    engine: str
    tokens: Count = 0
    unpriced_tokens: Count = 0
    cost_usd: Annotated[float, Field(ge=0, lt=1e12)] = 0
    opened: Count = 0
    merged: Count = 0
    declined: Count = 0


class BriefTally(Tally):
    """The same for one phase and one version of its brief. `brief` is a digest."""

    phase: str
    brief: str
    calls: Count = 0
    first_used: Moment
    last_used: Moment


class Report(Value):
    """`runs` are the latest, newest first; `findings`, those that are open or were lately refused."""

    version: Literal[1] = 1
    repository: str
    written_at: Moment
    loops: tuple[LoopSummary, ...]
    runs: tuple[RunSummary, ...]
    findings: tuple[FindingSummary, ...]
    tallies: tuple[Tally, ...]
    briefs: tuple[BriefTally, ...] = ()
    tallied_to: str = ""
    """Where the ledger stood when those two were added up."""


class MemberView(Value):
    """`problems` say why it is not healthy, or why it has no report."""

    name: str
    health: Health
    problems: tuple[str, ...] = ()
    report: Report | None = None
