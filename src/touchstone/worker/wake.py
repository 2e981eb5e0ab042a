"""One wake: finish what was being published, look after what is open, then run the loops that are due."""

import logging
from collections.abc import Generator, Iterator
from datetime import datetime

from touchstone.core.errors import TouchstoneError
from touchstone.core.job import Job, Revise
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting import reasons
from touchstone.state import setbacks
from touchstone.state.holds import FORGE
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.mirror import Mirror
from touchstone.worker.corrections import Corrections, is_used_up
from touchstone.worker.pull_requests import answers
from touchstone.worker.pull_requests.reconcile import reconcile
from touchstone.worker.schedule import LoopTiming, loop_timings
from touchstone.worker.worker import AssignedWork, Worker

log = logging.getLogger(__name__)
_ROUNDS_OF_ORDERS = 3


def wake(worker: Worker, only: str | None = None, *, force: bool = False) -> Iterator[RunResult]:
    """Starts no more loops once one opens a pull request, so that one change is active at a time. They stay due."""
    store, opened, unfinished = worker.store, False, []
    worker.fleet.begin_wake()
    assigned = worker.assignments(worker)
    # First, as an order may withdraw a publication, or say to merge or close.
    assigned.exchange()
    for job in unfinished_publications(store, only):
        yield (result := worker.run(job))
        opened |= result.outcome == "completed"
        unfinished.append(job.loop)
    look_after(worker)
    # Before any run, so that a fix which was just merged does not wait for that to spread.
    if assigned.exchange():
        look_after(worker)
    recheck_failing_workflows(worker)
    for job in requested_jobs(store, only):
        if job.loop not in unfinished and has_turn(worker, job):
            yield worker.run(job)
            answers.send_owed(store, worker.adapters.forge)
    opened |= yield from _follow_orders(worker, assigned, only, may_run=not (opened or force))
    now, corrections, ran = clock.now(), Corrections(worker), []
    loops = [loop for loop in loop_timings(store, now) if only in (None, loop.name)]
    if not loops:
        log.info("there is no loop to run")
    for loop in (loop for loop in loops if loop.name not in unfinished):
        waiting = reason_to_wait(loop, now)
        corrected = waiting and not (force or opened) and corrections.book_retry(loop)
        if waiting and not (force or corrected):
            log.info("%s: %s", loop.name, waiting)
        elif opened:
            log.info("%s: due, and runs at the next wake, as this one has opened a pull request", loop.name)
        elif force or corrected or has_turn(worker, Job(loop=loop.name)):
            in_slot = not waiting or (corrected and not is_used_up(loop))
            yield (result := worker.run(Job(loop=loop.name), loop.slot if in_slot else None))
            opened = result.outcome == "completed"
            ran.append(loop.name)
    corrections.remember(ran)
    # The hub does not wake a member for orders that it has fetched, so those that came during a run are followed now.
    if ran and assigned.exchange():
        look_after(worker)
        yield from _follow_orders(worker, assigned, only, may_run=not (opened or force))


def _follow_orders(
    worker: Worker, assigned: AssignedWork, only: str | None, *, may_run: bool
) -> Generator[RunResult, None, bool]:
    """Search, then run the hub's jobs until one has to wait or opens a pull request. True if one is opened."""
    opened = False
    for _ in range(_ROUNDS_OF_ORDERS):
        assigned.search()
        for job in assigned.due_jobs(only) if may_run else ():
            yield (result := worker.run(job))
            opened = result.outcome == "completed"
            if opened or reasons.reason(result.reason).kind is not reasons.Kind.FINE:
                may_run = False
                break
        # So that the hub hears at once whether a rule has more matches.
        assigned.search()
        if not assigned.exchange():
            break
        look_after(worker)
    return opened


def has_turn(worker: Worker, job: Job) -> bool:
    """False while the job is in the fleet's queue, or the hub cannot be asked."""
    if reason := worker.fleet.why_queued(job):
        log.info("%s: due; %s", job.loop, reason)
    return not reason


def look_after(worker: Worker, *, may_run_code: bool = True) -> bool:
    """Do what the open pull requests need, and queue their follow-ups. False if some of it must wait."""
    store = worker.store
    if store.schedule.hold(FORGE):
        return False
    result = reconcile(worker, may_run_code=may_run_code)
    worker.last_look.pulls, worker.last_look.is_complete = result.open_pulls, not result.errors
    for follow_up in result.follow_ups:
        store.jobs.request(Job(loop=follow_up.loop, work=Revise(follow_up=follow_up)))
    troubles = (error for error in result.errors if reasons.is_trouble(error.cause))
    worst = max(troubles, key=lambda error: reasons.needs_person(error.cause), default=None)
    setbacks.note_wake(store.repository.state.setbacks, "pull-requests", worst)
    return not result.errors


def stopped_by_workflows(store: Store) -> list[str]:
    found = ((loop, store.setback_of(loop)) for loop in store.repository.settings.loop)
    return [loop for loop, setback in found if setback and setback.cause == "base-checks-failing"]


def recheck_failing_workflows(worker: Worker) -> None:
    """A failing workflow uses up its slot, so without this the loop would read as failing until its next one."""
    store = worker.store
    loops, repository = stopped_by_workflows(store), store.repository
    if not loops or store.schedule.hold(FORGE):
        return
    try:
        forge, settings = worker.adapters.forge(), repository.forge_settings
        branch = settings.default_branch or Mirror.create(repository.state.mirror).default_branch(forge.remote())
        passing = all(forge.check_state(name, branch) == "success" for name in settings.required_workflows)
    except TouchstoneError as error:
        log.warning("could not ask whether the required workflows pass again: %s", error)
        return
    for loop in loops if passing else ():
        setbacks.mark_resolved(store.database, loop)


def unfinished_publications(store: Store, only: str | None = None) -> list[Job]:
    jobs = (state.job for state in store.jobs.publications())
    return [job for job in jobs if _may_run(store, job, only)]


def requested_jobs(store: Store, only: str | None = None) -> list[Job]:
    jobs = store.jobs.requests()
    return [job for job in jobs if job.loop in store.repository.settings.loop and _may_run(store, job, only)]


def due_loops(store: Store) -> list[LoopTiming]:
    now = clock.now()
    return [loop for loop in loop_timings(store, now) if reason_to_wait(loop, now) is None]


def _may_run(store: Store, job: Job, only: str | None) -> bool:
    return only in (None, job.loop) and not store.pause_of(job.loop)


def reason_to_wait(loop: LoopTiming, now: datetime) -> str | None:
    if loop.pause:
        return loop.pause.detail
    if loop.slot is None or loop.next_due is None:
        return "it has no schedule, so it runs only by hand"
    if loop.next_due <= now:
        return None
    why = "waiting to try again" if loop.slot.retry_at else "not due"
    return f"{why}; the next run is due at {loop.next_due:%Y-%m-%d %H:%M %Z}"
