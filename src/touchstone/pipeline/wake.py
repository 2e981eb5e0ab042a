"""One wake: finish what was being published, look after what is open, then run the loops that are due."""

import logging
from collections.abc import Iterator
from datetime import datetime

from touchstone.core.errors import TouchstoneError
from touchstone.core.outcomes import RunResult
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.handoffs import Progress, Task
from touchstone.pipeline.holds import FORGE, pause_of
from touchstone.pipeline.lifecycle.reconcile import reconcile
from touchstone.pipeline.runner import run_loop, run_task
from touchstone.pipeline.timetable import Standing, standings
from touchstone.system import clock

log = logging.getLogger(__name__)


def wake(desk: Desk, only: str | None = None, *, force: bool = False) -> Iterator[RunResult]:
    """Ends at its first pull request, so that one change is active at a time. The other loops stay due."""
    opened, unfinished = False, []
    for task in (Progress.model_validate_json(saved).task for saved in desk.agenda.publications()):
        if only in (None, task.loop) and not pause_of(task.loop, desk.agenda, desk.repository.state):
            yield (result := run_task(desk, task))
            opened |= result.outcome == "completed"
            unfinished.append(task.loop)
    for task in _upkeep(desk):
        # A follow-up is found again by the next wake; a request to reanalyze is heard only once.
        if task.follow_up is None or (only in (None, task.loop) and task.loop not in unfinished):
            yield run_task(desk, task)
    now = clock.now()
    loops = [loop for loop in standings(desk, now) if only in (None, loop.name)]
    if not loops:
        log.info("there is no loop to run")
    for loop in (loop for loop in loops if loop.name not in unfinished):
        waiting = _reason_to_wait(loop, now)
        if waiting and not force:
            log.info("%s: %s", loop.name, waiting)
        elif opened:
            log.info("%s: due, and runs at the next wake, as this one has opened a pull request", loop.name)
        else:
            yield (result := run_loop(desk, loop.name, None if waiting else loop.slot))
            opened = result.outcome == "completed"


def _upkeep(desk: Desk) -> list[Task]:
    """Look after the open pull requests, and give the work that they ask for."""
    if desk.agenda.hold(FORGE):
        return []
    try:
        found = reconcile(desk)
    except TouchstoneError as error:
        log.info("the open pull requests could not be looked at: %s", error)
        return []
    repairs = [Task(loop=follow_up.loop, follow_up=follow_up) for follow_up in found.follow_ups]
    return [*repairs, *(Task(loop=name) for name in found.reanalyze)]


def _reason_to_wait(loop: Standing, now: datetime) -> str | None:
    if loop.pause:
        return loop.pause.detail
    if loop.slot is None or loop.next_due is None:
        return "it has no schedule, so it runs only by hand"
    if loop.next_due <= now:
        return None
    why = "waiting to try again" if loop.slot.retry_at else "not due"
    return f"{why}; the next run is due at {loop.next_due:%Y-%m-%d %H:%M %Z}"
