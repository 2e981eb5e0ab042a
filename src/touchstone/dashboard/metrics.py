"""Metrics in Prometheus's text format. All are gauges, since a report drops old days and its sums can fall."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import get_args

from touchstone.core.reporting.inbox import Kind, inbox
from touchstone.core.reporting.report import FINE, Health, MemberView, Report, open_pull_requests
from touchstone.core.reporting.totals import total
from touchstone.dashboard.page import DAYS, first_day

METRICS = {
    "member_ok": "1 if the member is healthy, starting or paused.",
    "member_health": "1 for the member's present health, and 0 for each other.",
    "member_repair": "1 for each reason that the member needs a person.",
    "inbox_items": "What waits for a person.",
    "report_timestamp_seconds": "When the member last reported.",
    "open_pull_requests": "Touchstone's open pull requests.",
    "loop_paused": "1 if the loop is paused.",
    "loop_failing": "1 if the loop is failing.",
    "loop_next_due_timestamp_seconds": "When the loop is next due.",
    "loop_last_run_timestamp_seconds": "When the loop's last run ended.",
    "recent_tokens": f"Tokens used in {DAYS} days.",
    "recent_unpriced_tokens": f"Tokens used in {DAYS} days whose price is unknown.",
    "recent_priced_cost_usd": f"The cost in {DAYS} days of the tokens whose price is known.",
    "recent_pull_requests": f"Pull requests opened, merged and declined in {DAYS} days.",
}
_Sample = tuple[str, dict[str, str], float]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def render_metrics(members: Sequence[MemberView], now: datetime) -> str:
    families = {
        name: [f"# HELP touchstone_{name} {meaning}", f"# TYPE touchstone_{name} gauge"]
        for name, meaning in METRICS.items()
    }
    for member in members:
        for name, labels, value in _samples(member, now):
            pairs = (f'{key}="{text.translate(_ESCAPES)}"' for key, text in {"member": member.name, **labels}.items())
            families[name].append(f"touchstone_{name}{{{','.join(pairs)}}} {float(value)}")
    return "".join(f"{line}\n" for lines in families.values() for line in lines)


def _samples(member: MemberView, now: datetime) -> Iterator[_Sample]:
    yield "member_ok", {}, member.health in FINE
    for health in get_args(Health):
        yield "member_health", {"health": health}, member.health == health
    for reason in sorted({repair.reason for repair in member.repairs}):
        yield "member_repair", {"reason": reason}, 1
    waiting = Counter(item.kind for item in inbox([member]))
    for kind in get_args(Kind):
        yield "inbox_items", {"kind": kind}, waiting[kind]
    if member.report:
        yield from _reported(member.report)
        totals = total([member], first_day(now))
        yield "recent_tokens", {}, totals.tokens
        yield "recent_unpriced_tokens", {}, totals.unpriced_tokens
        yield "recent_priced_cost_usd", {}, totals.priced_cost_usd
        for event in ("opened", "merged", "declined"):
            yield "recent_pull_requests", {"event": event}, getattr(totals, event)


def _reported(report: Report) -> Iterator[_Sample]:
    yield "report_timestamp_seconds", {}, report.written_at.timestamp()
    yield "open_pull_requests", {}, open_pull_requests(report)
    for loop in report.loops:
        labels = {"loop": loop.name}
        yield "loop_paused", labels, loop.paused
        yield "loop_failing", labels, loop.failing
        if loop.next_due:
            yield "loop_next_due_timestamp_seconds", labels, loop.next_due.timestamp()
        if loop.last_run:
            yield "loop_last_run_timestamp_seconds", labels, loop.last_run.finished_at.timestamp()
