"""Finds out how much work an assignment holds, with no engine call and no write to the forge."""

import logging
from collections.abc import Callable

from touchstone.config.assigned import assigned_loop
from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.hub.assignments import MOST_PLACES
from touchstone.core.leads import Found, Search
from touchstone.core.reporting import reasons
from touchstone.core.run_state import Admission, Analyzing
from touchstone.state.assignments import AssignmentRecord
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.worker.assignments import loops, progress, tries
from touchstone.worker.worker import Worker

log = logging.getLogger(__name__)
_SEARCH_SECONDS = 900
_PLACE_CHARACTERS = 300


def open_records(store: Store) -> list[AssignmentRecord]:
    """The assignments that may get a new run now. One with a paused, approved or verified run may not."""
    saved = (state.job for state in store.jobs.unfinished() if not isinstance(state, Analyzing))
    busy = {job.assignment.id for job in (*saved, *store.jobs.requests()) if job.assignment}
    wanted = (record for record in store.assignments.records() if record.assignment and record.action != "close")
    now = clock.now()
    return [each for each in wanted if not (each.has_ended or each.id in busy or tries.is_waiting(each, now))]


def count_leads_of_tasks(store: Store) -> None:
    """A brief or a command is one piece of work, unless the pull requests show that it was done."""
    for record in open_records(store):
        if record.assignment and not record.assignment.rule and record.leads is None:
            findings = progress.findings_by_assignment(store).get(record.id, [])
            is_done = any(finding.memory != "forgotten" for finding in findings)
            store.assignments.save(tries.with_leads(record, 0 if is_done else 1, len(findings)))


def awaiting_search(store: Store) -> list[tuple[AssignmentRecord, str]]:
    """The rules that have yet to be searched for, each with its loop."""
    rules = ((each, each.assignment) for each in open_records(store) if each.leads is None)
    placed = ((each, loops.loop_for(store, work)) for each, work in rules if work and work.rule)
    return [(record, loop) for record, loop in placed if loop]


def search_all(worker: Worker, commit: Callable[[], str]) -> None:
    """Counts the matches of each rule that awaits a search. `commit` gives the default branch's last commit."""
    store = worker.store
    for record, loop in awaiting_search(store):
        # Counted first, so that a search which gets the runner killed is not made at every wake.
        store.assignments.save(tries.after_failure(record, "the runner was stopped during a search", clock.now()))
        store.report_health(_SEARCH_SECONDS)
        try:
            found = _find(worker, record, loop, commit())
        except (TouchstoneError, OSError) as error:
            log.warning("%s: cannot search for %s: %s", loop, record.id, error)
            store.assignments.save(_failed(record, error))
            continue
        store.assignments.save(_with_found(store, record, found))
        log.info("%s: searched for %s, and found %s", loop, record.id, _counted(found.matches))


def _counted(matches: int) -> str:
    return {0: "nothing to fix", 1: "1 match"}.get(matches, f"{matches:,} matches")


def _find(worker: Worker, record: AssignmentRecord, name: str, commit: str) -> Found:
    store, assignment = worker.store, record.assignment
    assert assignment
    loop = assigned_loop(store.repository.loop(name), assignment)
    taken = store.leads.taken(shadow=store.is_shadow(loop.name))
    search = Search(source="search", rule=assignment.rule, taken=taken)
    admission = Admission(base_branch="", base=commit, search=search, assignment=assignment)
    return worker.adapters.executor(loop).find_leads(admission)


def _with_found(store: Store, record: AssignmentRecord, found: Found) -> AssignmentRecord:
    if not record.tries:
        places = (f"{each.path}:{each.line}" for lead in found.leads for each in lead.locations)
        shown = tuple(sanitize.shorten(sanitize.printable(place), _PLACE_CHARACTERS) for place in places)
        record = record.changed(matches=found.matches, places=shown[:MOST_PLACES], detail=tries.summary(found.detail))
    opened = progress.findings_by_assignment(store).get(record.id, [])
    return tries.with_leads(record.changed(failures=0), found.waiting, len(opened))


def _failed(record: AssignmentRecord, error: TouchstoneError | OSError) -> AssignmentRecord:
    if isinstance(error, OSError | Transient) or (error.code != "rule-invalid" and reasons.is_trouble(error.cause)):
        return tries.after_failure(record, str(error), clock.now())
    return record.changed(has_ended=True, has_failed=True, detail=tries.summary(str(error)))
