"""Works out a member's health and repairs from its report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from touchstone.core import sanitize
from touchstone.core.reporting.report import Health, LoopSummary, Repair, Report, Setback, next_due
from touchstone.core.reporting.steps import Runner, next_step, with_commands

# A run can take hours, and an idle host writes its report only this often.
_GRACE = timedelta(hours=6)
_LONGEST_DETAIL = 300


def assess(
    report: Report | None, wake_setbacks: Iterable[Setback], now: datetime, member: Runner | None = None
) -> tuple[Health, list[Repair]]:
    """The member's health and the repairs that it needs. `wake_setbacks` are failures outside any loop."""
    loops = report.loops if report else ()
    repairs = [_repair(setback, (), member) for setback in wake_setbacks if setback.needs_person]
    repairs += (each for each in _loop_repairs(loops, member) if each.reason not in {r.reason for r in repairs})
    late = list(_overdue(report, now, member)) if report else []
    if repairs or late:
        return "failing" if repairs else "overdue", repairs + late
    return "paused" if loops and all(loop.paused for loop in loops) else "healthy", []


def not_started(report: Report) -> Repair:
    by_hand = [loop.name for loop in report.loops if loop.next_due is None]
    step = "{run}" if by_hand and len(by_hand) == len(report.loops) else "{wake}"
    return Repair(reason="not-started", problem="it has never run", next=with_commands(step, None, *by_hand[:1]))


def _loop_repairs(loops: Iterable[LoopSummary], member: Runner | None) -> list[Repair]:
    """One repair for each cause, as loops that share a key or a toolchain fail in the same way."""
    alike: dict[str, list[tuple[str, Setback]]] = defaultdict(list)
    for loop in loops:
        if loop.failing and (setback := loop.setback or _from_last_run(loop)):
            alike[f"{setback.cause} {setback.finding}"].append((loop.name, setback))
    return [_repair(group[0][1], tuple(name for name, _ in group), member) for group in alike.values()]


def _from_last_run(loop: LoopSummary) -> Setback:
    """Builds the setback from the last run, for an older report that says only that a loop is failing."""
    if (run := loop.last_run) is None:
        return Setback(cause="unknown", detail="it keeps failing", since=datetime.fromtimestamp(0, UTC))
    return Setback(cause=run.reason, detail=run.detail, since=run.finished_at)


def _repair(setback: Setback, loops: tuple[str, ...], member: Runner | None) -> Repair:
    cause, detail = sanitize.gist(setback.cause, 60), sanitize.gist(setback.detail, _LONGEST_DETAIL)
    return Repair(
        reason=cause,
        problem=": ".join(filter(None, (sanitize.gist(sanitize.first_few(loops, 3), 100), cause, detail))),
        next=next_step(setback.cause, next(iter(loops), None), setback.finding, member),
        loops=loops,
        finding=setback.finding,
        since=setback.since,
    )


def _overdue(report: Report, now: datetime, member: Runner | None) -> Iterator[Repair]:
    if (due := next_due(report.loops)) is None:
        return
    expected = max(due, report.written_at)
    if now > expected + _GRACE + timedelta(seconds=2 * report.wake_seconds):
        problem = f"no wake has ended since {report.written_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC, and a run is due"
        yield Repair(reason="overdue", problem=problem, next=with_commands("{wake}", member), since=expected)
