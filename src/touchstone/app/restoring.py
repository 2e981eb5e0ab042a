"""Replaces a repository's state, and keeps its pauses: people pause before they restore."""

from contextlib import suppress
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.state import setbacks
from touchstone.state.backup import restore_backup, start_empty
from touchstone.state.folder import StateFolder
from touchstone.state.holds import pause_subject
from touchstone.state.repository import Repository
from touchstone.state.schedule import Hold
from touchstone.state.store import open_store
from touchstone.worker.reporting import stored_report, write_report


def restore(repository: Repository, backup: bytes | None, name: str) -> Path | None:
    """Restores the repository `name` from `backup` or, with no backup, starts empty. The caller holds the lock."""
    state, pauses = repository.state, _pauses(repository)
    return start_empty(state, pauses) if backup is None else restore_backup(state, name, backup, pauses)


def report_again(repository: Repository) -> dict[str, Hold]:
    """Replace what was reported about the earlier database. Gives each paused loop's pause."""
    state = repository.state
    if (setback := setbacks.of_wakes(state.setbacks).get("wake")) and setback.cause == "state-damaged":
        setbacks.note_wake(state.setbacks, "wake", None)
    with open_store(repository) as store:
        store.ledger.note_listed(listed=False)
        store.autonomy.note_restored()
        state.report.unlink(missing_ok=True)
        write_report(store)
        return {loop: pause for loop in repository.settings.loop if (pause := store.pause_of(loop))}


def _pauses(repository: Repository) -> dict[str, Hold]:
    with suppress(TouchstoneError), open_store(repository, create=False) as store:
        return store.schedule.pauses()
    return {pause_subject(loop): _pause(loop) for loop in _reported_pauses(repository.state)}


def _reported_pauses(state: StateFolder) -> list[str | None]:
    """The loops that the report shows as paused. None means all, which is assumed if the report is lost too."""
    if (report := stored_report(state)) is None:
        return [None]
    loops = report.loops
    return [None] if loops and all(loop.paused for loop in loops) else [loop.name for loop in loops if loop.paused]


def _pause(loop: str | None) -> Hold:
    undo = f"`touchstone unpause {loop}`" if loop else "`touchstone unpause`"
    return Hold("paused", f"paused until {undo}, as it may have been when its database was lost")
