"""Where a member, or one of its loops, stands now."""

from collections.abc import Iterable
from datetime import datetime

from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting.report import LoopSummary, Report


def next_due(loops: Iterable[LoopSummary]) -> datetime | None:
    return min((loop.next_due for loop in loops if loop.next_due and not loop.paused), default=None)


def open_pull_requests(report: Report) -> int:
    return sum(finding.state in OPEN_STATES for finding in report.findings)
