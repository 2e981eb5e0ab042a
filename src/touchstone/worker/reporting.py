"""A repository's report: made from its state, and kept in a file for the fleet's views."""

import os
from datetime import datetime

from pydantic import ValidationError

from touchstone.core import container
from touchstone.core.reporting.health import assess, not_started
from touchstone.core.reporting.report import LoopSummary, MemberView, Report
from touchstone.state import setbacks, summaries
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.state.store import Store, open_store
from touchstone.system import clock, folders
from touchstone.worker.schedule import LoopTiming, loop_timings


def make_report(store: Store, written_at: datetime) -> Report:
    now, database = clock.now(), store.database
    tallied_to = summaries.position(database, now)
    stored = stored_report(store.repository.state)
    # Most wakes need not add up a year again.
    earlier = stored if stored and stored.tallied_to == tallied_to else None
    interval = os.environ.get(container.INTERVAL_VARIABLE, "").strip()
    earning = (name for name, loop in store.repository.settings.loop.items() if loop.autonomy)
    unjudged = [each for name in earning for each in store.autonomy.awaiting_verdict(store.repository.loop(name))]
    return Report(
        repository=store.repository.name,
        written_at=written_at,
        loops=tuple(_summary(store, loop) for loop in loop_timings(store, written_at)),
        runs=summaries.latest_runs(database),
        findings=(*summaries.current_findings(database, now), *unjudged),
        tallied_to=tallied_to,
        tallies=earlier.tallies if earlier else summaries.tallies(database, now),
        briefs=earlier.briefs if earlier else summaries.brief_tallies(database, now),
        wake_seconds=min(max(int(interval) if interval.isdecimal() else 0, 3600), 10**7),
    )


def _summary(store: Store, loop: LoopTiming) -> LoopSummary:
    setback = store.setback_of(loop.name)
    return LoopSummary(
        name=loop.name,
        next_due=loop.next_due,
        paused=loop.pause is not None,
        failing=bool(setback and setback.needs_person),
        last_run=next(iter(summaries.latest_runs(store.database, loop.name, 1)), None),
        setback=setback,
        autonomy=store.standing(loop.name),
    )


def stored_report(state: StateFolder) -> Report | None:
    try:
        return Report.model_validate_json(state.report.read_bytes())
    except (OSError, ValidationError):
        return None


def write_report(store: Store) -> None:
    folders.write_privately(store.repository.state.report, make_report(store, clock.now()).model_dump_json().encode())


def local_view(repository: Repository) -> MemberView:
    """This repository's health and report. The report is dated by the last wake, so that a missing one shows."""
    now, state = clock.now(), repository.state
    with open_store(repository, create=False) as store:
        stored, last_runs = stored_report(state), summaries.latest_runs(store.database, count=1)
        times = [*([stored.written_at] if stored else []), *(run.finished_at for run in last_runs)]
        report = make_report(store, min(max(times, default=now), now))
        has_run = store.ledger.has_run()
    health, repairs = assess(report, setbacks.of_wakes(state.setbacks).values(), now)
    if health in ("healthy", "overdue") and not has_run:
        health, repairs = "not-started", [not_started(report)]
    problems = tuple(repair.problem for repair in repairs)
    return MemberView(name=repository.name, health=health, problems=problems, repairs=tuple(repairs), report=report)
