"""Decides, after a wake that did nothing, how long later wakes may skip their work."""

from datetime import timedelta
from pathlib import Path

from touchstone.config.files import FolderFiles
from touchstone.config.locate import usual_places
from touchstone.core.container import hub_url, in_container
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.history import endings
from touchstone.state import issue_comments
from touchstone.state.store import Store
from touchstone.system import clock, idle_cache
from touchstone.system.secrets import safe_to_show
from touchstone.worker.autonomy import has_merges_to_watch
from touchstone.worker.corrections import has_held_loops
from touchstone.worker.pull_requests import decisions
from touchstone.worker.schedule import loop_timings
from touchstone.worker.wake import reason_to_wait, stopped_by_workflows

# So that the report stays fresh, and a timer's log is rotated.
_LONGEST_CACHED = timedelta(hours=6)


def cache_if_idle(store: Store, only: str | None, stamps: dict[str, str | None]) -> None:
    """Write the idle cache if nothing is pending. `stamps` date from before the wake, so a write during it counts."""
    repository, now = store.repository, clock.now()
    files = repository.config.files
    # A container must ask the forge whether its configuration has changed, and a hub must hear from its members.
    if in_container() or hub_url():
        return
    if not isinstance(files, FolderFiles) or repository.config.warnings or _is_occupied(store):
        return
    loops = [loop for loop in loop_timings(store, now) if only in (None, loop.name)]
    if not loops or any(loop.pause for loop in loops):
        return
    until = min([now + _LONGEST_CACHED, *(loop.next_due for loop in loops if loop.next_due)])
    assert repository.checkout
    markers = (folder / ".git" for folder in (repository.checkout, Path.cwd(), *Path.cwd().parents))
    present = {str(path): path.exists() for path in (*usual_places(), *markers, repository.state.report)}
    unread = (path for path, content in files.seen.items() if content is None)
    absent = [repository.state.pause_file, repository.state.setbacks, *unread]
    idle_cache.begin(
        until.timestamp(),
        [safe_to_show(f"{loop.name}: {reason_to_wait(loop, now)}") for loop in loops],
        contents={path: content for path, content in files.seen.items() if content is not None},
        stamps=stamps,
        present=present | dict.fromkeys(map(str, absent), False),
    )


def _is_occupied(store: Store) -> bool:
    jobs, ledger = store.jobs.requests() or store.jobs.publications(), store.ledger
    watched = ledger.findings(*OPEN_STATES) or endings.awaiting_cleanup(ledger) or decisions.has_recently_closed(ledger)
    watched = watched or bool(issue_comments.unsent(ledger)) or has_merges_to_watch(store)
    return bool(jobs or watched or stopped_by_workflows(store) or has_held_loops(store))
