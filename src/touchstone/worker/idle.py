"""Decides, after a wake that did nothing, how long later wakes may skip their work, and what they must watch."""

import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.config.files import FolderFiles
from touchstone.config.locate import usual_places
from touchstone.core.container import FORGE_VARIABLES, LOCK_FILE, in_container
from touchstone.core.errors import TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.pipeline.history import endings
from touchstone.ports.probes import Probe, Probed, Watched
from touchstone.state import issue_comments
from touchstone.state.holds import FORGE
from touchstone.state.store import Store
from touchstone.system import clock, idle_cache
from touchstone.system.secrets import safe_to_show
from touchstone.worker.autonomy import has_checks_to_watch, has_merges_to_watch
from touchstone.worker.corrections import has_held_loops
from touchstone.worker.pull_requests import decisions
from touchstone.worker.schedule import loop_timings
from touchstone.worker.status_issue.update import awaits_retry
from touchstone.worker.wake import reason_to_wait, stopped_by_workflows
from touchstone.worker.worker import Worker

if TYPE_CHECKING:
    from touchstone.worker import idle_probes
else:
    idle_probes = LazyModule("touchstone.worker.idle_probes")

# So that the report stays fresh, and a timer's log is rotated.
_LONGEST_CACHED = timedelta(hours=6)
# The most by which a change that no probe shows is seen late, such as an edited comment or a new maintainer.
_LONGEST_PROBED = timedelta(hours=1)
# An older cache is not probed with, as its check-in would tell the hub of a month that has passed.
_LONGEST_KEPT = timedelta(days=1)
HubProbes = Callable[[Worker], list[Probe] | None]


def cache_if_idle(
    worker: Worker, only: str | None, stamps: dict[str, str | None], hub_probes: HubProbes, secrets_file: Path | None
) -> bool:
    """Write the idle cache if nothing is pending. `stamps` date from before the wake, so a write during it counts."""
    store, now = worker.store, clock.now()
    repository = store.repository
    if repository.config.warnings or not worker.last_look.is_complete or _is_occupied(store):
        return False
    loops = [loop for loop in loop_timings(store, now) if only in (None, loop.name)]
    if not loops or any(loop.pause for loop in loops):
        return False
    of_forge, of_hub = _forge_probes(worker), hub_probes(worker)
    if of_forge is None or of_hub is None:
        return False
    probes = idle_probes.as_stored([*of_forge, *of_hub], secrets_file) if of_forge or of_hub else []
    if probes is None:
        return False
    files, state = repository.config.files, repository.state
    seen = files.seen if isinstance(files, FolderFiles) else {}
    markers = (folder / ".git" for folder in (repository.checkout, Path.cwd(), *Path.cwd().parents) if folder)
    places = () if in_container() else (*usual_places(), *markers)
    present = {str(path): path.exists() for path in (*places, state.report)}
    absent = [state.pause_file, state.setbacks, *(path for path, content in seen.items() if content is None)]
    idle_cache.begin(
        min([now + _LONGEST_KEPT, *(loop.next_due for loop in loops if loop.next_due)]).timestamp(),
        (now + (_LONGEST_PROBED if probes else _LONGEST_CACHED)).timestamp(),
        [safe_to_show(f"{loop.name}: {reason_to_wait(loop, now)}") for loop in loops],
        contents={path: content for path, content in seen.items() if content is not None},
        stamps=stamps,
        present=present | dict.fromkeys(map(str, absent), False),
        probes=probes,
        lock=str(state.path / LOCK_FILE),
    )
    return True


def _is_occupied(store: Store) -> bool:
    """Whether something waits that time alone, or a change that no probe shows, can set going."""
    ledger = store.ledger
    return bool(
        store.jobs.requests()
        or store.jobs.publications()
        or store.schedule.hold(FORGE)
        or any(_needs_attention(store, finding) for finding in ledger.findings(*OPEN_STATES))
        or endings.awaiting_cleanup(ledger)
        or issue_comments.unsent(ledger)
        or awaits_retry(store)
        or has_checks_to_watch(store)
        or stopped_by_workflows(store)
        or has_held_loops(store)
    )


def _needs_attention(store: Store, finding: FindingRecord) -> bool:
    """One in trouble may reach its reaping deadline. One that we wait to merge depends on a window and on rules."""
    record = store.assignments.record(finding.assignment)
    is_ordered = record and record.order_for(finding)
    is_tended = finding.loop in store.repository.settings.loop and not store.pause_of(finding.loop)
    return bool(finding.trouble or (finding.waiting_for and not finding.draft) or is_ordered or not is_tended)


def _forge_probes(worker: Worker) -> list[Probe] | None:
    store = worker.store
    numbers = {finding.number for finding in store.ledger.findings(*OPEN_STATES)}
    pulls = [pull for pull in worker.last_look.pulls if pull.number in numbers]
    if len(pulls) < len(numbers):
        return None
    branches = {store.repository.forge_settings.default_branch} if pulls or has_merges_to_watch(store) else set()
    if in_container():
        # Its configuration comes from this branch.
        branches.add(os.environ.get(FORGE_VARIABLES["default_branch"]) or None)
    closed = decisions.has_recently_closed(store.ledger)
    if not (branches or closed):
        return []
    try:
        forge = worker.adapters.forge()
    except TouchstoneError:
        return None
    return forge.probes(Watched(frozenset(branches), pulls, closed)) if isinstance(forge, Probed) else None
