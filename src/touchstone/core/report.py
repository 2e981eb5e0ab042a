"""What a repository tells its operator. The runner keeps it in a file, so that reading it starts no process."""

from datetime import date, datetime
from typing import Literal

from touchstone.core.answers import Value

REPORT_FILE = "report.json"
REPORTED_DAYS = 366

Health = Literal["healthy", "starting", "paused", "failing", "stuck", "down", "missing", "unknown"]
FINE: tuple[Health, ...] = ("healthy", "starting", "paused")


class RunSummary(Value):
    loop: str
    started_at: datetime
    finished_at: datetime
    outcome: str
    reason: str
    detail: str
    finding: str | None


class LoopSummary(Value):
    name: str
    next_due: datetime | None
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
    found_at: datetime


class Tally(Value):
    """One UTC day of one loop and engine. `cost_usd` is for the tokens that are not `unpriced_tokens`."""

    day: date
    loop: str
    engine: str
    tokens: int = 0
    unpriced_tokens: int = 0
    cost_usd: float = 0
    opened: int = 0
    merged: int = 0
    declined: int = 0


class Report(Value):
    """`runs` are the latest, newest first; `findings`, those that are open or were lately refused."""

    version: Literal[1] = 1
    repository: str
    written_at: datetime
    loops: tuple[LoopSummary, ...]
    runs: tuple[RunSummary, ...]
    findings: tuple[FindingSummary, ...]
    tallies: tuple[Tally, ...]


class MemberView(Value):
    """`problems` say why it is not healthy, or why it has no report."""

    name: str
    health: Health
    problems: tuple[str, ...] = ()
    report: Report | None = None
