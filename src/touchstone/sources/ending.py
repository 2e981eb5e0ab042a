"""What an issue hears of a run that has ended for good."""

import logging

from touchstone.app.access import Access
from touchstone.config.loop import Loop
from touchstone.core.errors import TouchstoneError
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting import reasons
from touchstone.pipeline.record import Attempt
from touchstone.pipeline.stages import Power
from touchstone.sources import giving_up
from touchstone.sources.issues import WITHDRAWN, tracker_of
from touchstone.state.store import Store

log = logging.getLogger(__name__)


def close_the_matter(store: Store, loop: Loop, attempt: Attempt, access: Access, result: RunResult) -> None:
    """An issue that was never worked on, or that met a fault of the operator's, keeps its turn."""
    progress, issue = attempt.progress, attempt.progress.issue
    worked = attempt.called_engine or progress.analysis.finished_phases or progress.publication
    if not (issue and worked) or progress.task.dry_run or result.outcome == "completed":
        return
    # A kept candidate that `publish` refuses is still kept, and its paused run still waits.
    if progress.task.candidate or result.reason == WITHDRAWN or reasons.is_set_up_fault(result.reason):
        return
    giving_up.set_aside(store.ledger, issue, shadow=loop.settings.shadow)
    if loop.settings.shadow:
        return
    try:
        giving_up.say_once(tracker_of(access.forge("publish", Power.WRITE_FORGE), loop.name), issue, result)
    except TouchstoneError as error:
        log.warning("%s: issue %d was not told that its run ended: %s", loop.name, issue.number, error)
