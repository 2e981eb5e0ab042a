"""Opens, edits and closes the status issue. The forge is asked only when the faults have changed."""

import hashlib
import logging
from collections.abc import Callable, Sequence

from touchstone.core.answers import Value
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.reporting import steps
from touchstone.core.reporting.report import Repair
from touchstone.ports.forge import Forge, IssueWriter, OwnIssue
from touchstone.ports.marker import faults_in
from touchstone.state import setbacks
from touchstone.state.holds import FORGE
from touchstone.state.retries import Tries
from touchstone.state.store import Store
from touchstone.worker.reporting import local_view
from touchstone.worker.status_issue import text

log = logging.getLogger(__name__)
_FACT = "status-issue"
_ALL_WELL = ""


class _Record(Value):
    """`faults` is a digest of those last seen. With `tries`, the forge may not show them yet."""

    faults: str = _ALL_WELL
    number: int | None = None
    tries: Tries | None = None


def is_due(store: Store) -> bool:
    return _may_write(store) and _is_behind(_record(store) or _Record(), _digest(_repairs(store)))


def awaits_retry(store: Store) -> bool:
    return _may_write(store) and (_record(store) or _Record()).tries is not None


def keep_current(
    store: Store, connect: Callable[[], Forge], *, after_a_run: bool = False, next_step: text.NextStep | None = None
) -> None:
    """Updates the issue, and never raises.

    With `after_a_run`, a new state folder looks once for an issue that a lost one left open.
    """
    try:
        if _may_write(store):
            _update(store, connect, after_a_run, next_step or (lambda repair: repair.next))
    except Exception as error:
        log.warning("the status issue is not up to date: %s", error)


def _update(store: Store, connect: Callable[[], Forge], after_a_run: bool, next_step: text.NextStep) -> None:
    repairs, saved = _repairs(store), _record(store)
    record, faults = saved or _Record(), _digest(repairs)
    if not (_is_behind(record, faults) or (saved is None and after_a_run)):
        return
    # Saved first, so that after a kill the next wake looks for an issue that this one may have opened.
    tries = ((record.faults == faults and record.tries) or Tries()).and_one()
    _save(store, _Record(faults=faults, number=record.number, tries=tries))
    try:
        number = _write(connect(), record.number, repairs, text.body(repairs, next_step))
    except TouchstoneError as error:
        if repairs or record.number is not None or isinstance(error, Transient):
            raise
        # A token that may not read issues has opened none.
        number = None
    _save(store, _Record(faults=faults, number=number))


def _write(forge: Forge, known: int | None, repairs: Sequence[Repair], body: str) -> int | None:
    if not isinstance(forge, IssueWriter):
        return None
    issue = _find(forge, known, closed_too=bool(repairs))
    if issue is None:
        return forge.open_issue(text.TITLE, body) if repairs else None
    # Touchstone empties the list when it closes the issue, so a closed one that lists a fault was closed by a person.
    dismissed = repairs and not issue.is_open and {each.reason for each in repairs} <= (faults_in(issue.body) or set())
    if not dismissed and (issue.body.strip(), issue.is_open) != (body, bool(repairs)):
        forge.edit_issue(issue.number, body, is_open=bool(repairs))
    return issue.number


def _find(forge: IssueWriter, known: int | None, *, closed_too: bool) -> OwnIssue | None:
    if known is not None and (issue := forge.own_issue(known)):
        return issue
    listed = (each for is_open in ((True, False) if closed_too else (True,)) for each in forge.own_issues(is_open))
    return next((each for each in listed if faults_in(each.body) is not None), None)


def _repairs(store: Store) -> list[Repair]:
    """The faults to show. Those of shadow loops are left out, and so is a late wake, which this wake has ended."""
    repository = store.repository
    if not (setbacks.of_wakes(repository.state.setbacks) or any(map(store.is_failing, repository.settings.loop))):
        return []
    view, shown = local_view(repository), []
    for repair in view.repairs if view.health == "failing" else ():
        loops = tuple(filter(store.may_write_for, repair.loops))
        if repair.reason != "overdue" and (loops or not repair.loops):
            step = steps.next_step(repair.reason, next(iter(loops), None), repair.finding, None)
            shown.append(repair.model_copy(update={"loops": loops, "next": step}))
    return shown


def _may_write(store: Store) -> bool:
    settings = store.repository.settings
    return (
        settings.forge.status_issue and any(map(store.may_write_for, settings.loop)) and not store.schedule.hold(FORGE)
    )


def _is_behind(record: _Record, faults: str) -> bool:
    return record.faults != faults or (record.tries is not None and record.tries.is_due())


def _digest(repairs: Sequence[Repair]) -> str:
    facts = [(repair.reason, repair.loops, repair.finding) for repair in repairs]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16] if facts else _ALL_WELL


def _record(store: Store) -> _Record | None:
    return _Record.model_validate_json(saved) if (saved := store.ledger.fact(_FACT)) else None


def _save(store: Store, record: _Record) -> None:
    store.ledger.set_fact(_FACT, record.model_dump_json())
