"""Starts a run, and sees that it is recorded however it ends."""

import logging
import sqlite3
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from touchstone.app.repository import Repository
from touchstone.coordination.git_lease import RanElsewhere, Taken
from touchstone.core import sanitize
from touchstone.core.errors import Blocked, Interrupted, TouchstoneError, Transient
from touchstone.core.outcomes import Outcome, RunResult
from touchstone.core.run_state import Progress, Task
from touchstone.core.slots import Slot
from touchstone.pipeline.record import Attempt, record, settle
from touchstone.pipeline.run import Run
from touchstone.pipeline.stages import STAGES, Stage
from touchstone.pipeline.steps import take_steps
from touchstone.sources.ending import close_the_matter
from touchstone.state.store import Store, open_store
from touchstone.system.secrets import safe_to_show
from touchstone.worker.reporting import write_report
from touchstone.worker.saved_runs.pauses import Paused, pause_again, paused_error

log = logging.getLogger(__name__)
_DETAIL_CHARACTERS = 4_000


@contextmanager
def sole_runner(repository: Repository) -> Iterator[Store]:
    """Holds the state folder's lock, so any run still marked as going on has died."""
    # State from a newer version is refused before anything in its folder is touched.
    with open_store(repository, create=False):
        pass
    with repository.state.locked(), open_store(repository) as store:
        for run, loop in store.ledger.unfinished_runs().items():
            _close_killed(store, run, loop)
        if not repository.state.report.exists():
            write_report(store)
        yield store
        store.report_health()
        write_report(store)


def _close_killed(store: Store, run: int, loop: str) -> None:
    """An approved run that was killed during a call has used up its approval, and waits for another."""
    killed = Transient("interrupted", "the runner was killed")
    with store.database.transaction():
        store.ledger.finish_run(run, RunResult(loop, "failed", killed.code, str(killed)))
        for progress in store.jobs.unfinished():
            approved = progress.ticket and not (progress.analysis.waiting or progress.publication)
            if approved and not (progress.task.candidate or store.jobs.request_for(progress.task)):
                pause_again(store, progress, killed)


def run_task(store: Store, task: Task, slot: Slot | None = None) -> RunResult:
    result = advance(store, claim(store, task, slot), STAGES)
    assert result
    return result


def advance(store: Store, attempt: Attempt, stages: Collection[Stage]) -> RunResult | None:
    """Do some of an attempt's stages. If it ends in them it is recorded; otherwise None, and it goes on elsewhere."""
    run = Run(store, attempt, stages)
    try:
        end = _outcome_of(run)
        return None if end is None else _conclude(store, attempt, run, end)
    except Interrupted:
        if attempt.run in store.ledger.unfinished_runs():
            _conclude(store, attempt, run, Transient("interrupted", "the runner was asked to stop"))
        raise


def give_up(store: Store, attempt: Attempt, reason: TouchstoneError) -> RunResult:
    return _conclude(store, attempt, Run(store, attempt), reason)


def run_loop(store: Store, loop: str, slot: Slot | None = None, *, dry_run: bool = False) -> RunResult:
    return run_task(store, Task(loop=loop, dry_run=dry_run), slot)


def claim(store: Store, task: Task, slot: Slot | None) -> Attempt:
    saved = None if task.dry_run else store.jobs.progress(task)
    claimed = slot and slot.claimed()
    with store.database.transaction():
        if claimed:
            store.schedule.save_slot(task.loop, claimed)
        run = store.ledger.start_run(task.loop, dry_run=task.dry_run)
    request = None if task.dry_run else store.jobs.request_for(task)
    return Attempt(run, claimed, saved or Progress(task=task), request=request)


def _outcome_of(run: Run) -> RunResult | TouchstoneError | None:
    try:
        return take_steps(run)
    except TouchstoneError as error:
        return error
    except sqlite3.DatabaseError:
        raise
    except OSError as error:
        return Transient("system-error", str(error))
    except Exception:
        return TouchstoneError(
            "runner-exception", f"this is a bug in Touchstone; please report it\n{traceback.format_exc()}"
        )


def _conclude(store: Store, attempt: Attempt, run: Run, end: RunResult | TouchstoneError) -> RunResult:
    error = end if isinstance(end, TouchstoneError) else None
    if error and attempt.keeps_its_approval(error):
        attempt.progress = pause_again(store, attempt.progress, error)
        log.info("%s: %s", attempt.loop, paused_error(attempt.progress))
    settlement = settle(attempt, error)
    given_up = attempt.progress.task.dry_run or not settlement.keep_progress
    kept = run.recorder.keep_unpublished() if error and given_up else None
    result = end if isinstance(end, RunResult) else _stopped(attempt, end)
    if not settlement.keep_progress and not isinstance(error, RanElsewhere | Taken):
        close_the_matter(store, run.loop, attempt, run.access, result)
    detail = sanitize.shorten(safe_to_show(result.detail), _DETAIL_CHARACTERS)
    unpushed = "" if attempt.progress.publication else "Nothing was pushed. "
    result = replace(result, detail=detail + (f"\n{unpushed}The patch is kept at {kept}" if kept else ""))
    # The forge hears first: if we die in between, it tells our next wake that the slot is finished.
    if run.lease:
        run.lease.release(finished=not settlement.keep_progress or isinstance(error, Paused))
    record(store, attempt, result, error, settlement)
    if settlement.slot and settlement.slot.retry_at:
        log.info("%s: to be tried again at %s", attempt.loop, f"{settlement.slot.retry_at:%Y-%m-%d %H:%M} UTC")
    elif settlement.keep_progress and attempt.progress.publication:
        log.info("%s: the next wake will finish this publication", attempt.loop)
    return result


def _stopped(attempt: Attempt, error: TouchstoneError) -> RunResult:
    outcome: Outcome = "blocked" if isinstance(error, Blocked) else "failed"
    if isinstance(error, RanElsewhere) or (isinstance(error, Taken) and attempt.slot):
        outcome = "no_change"
    return RunResult(attempt.loop, outcome, error.code, str(error), attempt.progress.finding)
