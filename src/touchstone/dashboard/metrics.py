"""Metrics in Prometheus's text format. All are gauges, since a report drops old days and its sums can fall."""

import gzip
import io
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import chain
from typing import TextIO, get_args

from touchstone.core.reporting.inbox import counts, inbox
from touchstone.core.reporting.overview import RECENT_DAYS, FleetUse, Overview
from touchstone.core.reporting.report import FINE, Health, MemberView, Report, open_pull_requests
from touchstone.core.reporting.totals import total
from touchstone.dashboard.charts import first_day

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
    "recent_tokens": f"Tokens used in {RECENT_DAYS} days.",
    "recent_unpriced_tokens": f"Tokens used in {RECENT_DAYS} days whose price is unknown.",
    "recent_priced_cost_usd": f"The cost in {RECENT_DAYS} days of the tokens whose price is known.",
    "recent_pull_requests": f"Pull requests opened, merged and declined in {RECENT_DAYS} days.",
    "fleet_spent_usd": "What the fleet has spent this month, with the calls in progress at their limits.",
    "fleet_monthly_usd": "What the fleet may spend in a month.",
    "fleet_spent_tokens": "The tokens that the fleet has used this month.",
    "fleet_monthly_tokens": "The tokens that the fleet may use in a month.",
    "fleet_open_pull_requests": "The pull requests that count toward the fleet's limit.",
    "fleet_max_open_pull_requests": "How many pull requests the fleet may have open.",
    "fleet_runs": "The runs in progress.",
    "fleet_max_parallel_runs": "How many runs may be in progress.",
    "fleet_waiting_loops": "The loops that wait for their turn.",
}
_PIECE_BYTES = 1 << 16
_Sample = tuple[str, dict[str, str], float]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def render_metrics(overview: Overview, now: datetime) -> Iterator[bytes]:
    """In pieces. A large fleet has 300,000 lines, so each family is kept compressed until its turn."""
    families = {name: io.BytesIO() for name in METRICS}
    with ExitStack() as stack:
        texts = {name: stack.enter_context(_compressing(packed)) for name, packed in families.items()}
        for name, meaning in METRICS.items():
            texts[name].write(f"# HELP touchstone_{name} {meaning}\n# TYPE touchstone_{name} gauge\n")
        for member in overview.members:
            start = f'member="{member.name.translate(_ESCAPES)}"'
            for name, labels, value in _samples(member, now):
                others = "".join(f',{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
                texts[name].write(f"touchstone_{name}{{{start}{others}}} {float(value)}\n")
        for name, amount in _fleet_samples(overview.use).items() if overview.use else ():
            if amount is not None:
                texts[name].write(f"touchstone_{name} {float(amount)}\n")
    return chain.from_iterable(map(_pieces, families.values()))


def _compressing(packed: io.BytesIO) -> TextIO:
    return gzip.open(packed, "wt", compresslevel=1, encoding="utf-8", errors="replace", newline="")


def _pieces(packed: io.BytesIO) -> Iterator[bytes]:
    packed.seek(0)
    with gzip.open(packed) as content:
        while piece := content.read(_PIECE_BYTES):
            yield piece


def _fleet_samples(use: FleetUse) -> dict[str, float | None]:
    return {
        "fleet_spent_usd": use.spent_usd,
        "fleet_monthly_usd": use.limits.monthly_usd,
        "fleet_spent_tokens": use.spent_tokens,
        "fleet_monthly_tokens": use.limits.monthly_tokens,
        "fleet_open_pull_requests": use.open_pull_requests,
        "fleet_max_open_pull_requests": use.limits.max_open_pull_requests,
        "fleet_runs": len(use.running),
        "fleet_max_parallel_runs": use.limits.max_parallel_runs,
        "fleet_waiting_loops": use.waiting,
    }


def _samples(member: MemberView, now: datetime) -> Iterator[_Sample]:
    yield "member_ok", {}, member.health in FINE
    for health in get_args(Health):
        yield "member_health", {"health": health}, member.health == health
    for reason in sorted({repair.reason for repair in member.repairs}):
        yield "member_repair", {"reason": reason}, 1
    for kind, count in counts(inbox([member])).items():
        yield "inbox_items", {"kind": kind}, count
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
