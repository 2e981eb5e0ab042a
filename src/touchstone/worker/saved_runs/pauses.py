"""A run that waits for a person between two phases."""

import secrets
from dataclasses import replace

from touchstone.core import sanitize
from touchstone.core.errors import Blocked, TouchstoneError, UsageError
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.run_state import Progress
from touchstone.sources.giving_up import set_aside
from touchstone.state.ledger import FindingRecord
from touchstone.state.saved_runs import paused_runs
from touchstone.state.store import Store, check_loop_exists


class Paused(Blocked):
    """The slot has had its run, and the work is kept."""


def pause(store: Store, progress: Progress) -> Progress:
    """Give the run an id that a person can answer to. Its pull request will have the same."""
    analysis, task = progress.analysis, progress.task
    ticket = progress.ticket or secrets.token_hex(6)
    title = analysis.candidate.finding.title if analysis.candidate else progress.issue.title if progress.issue else None
    risk = analysis.candidate.finding.risk if analysis.candidate else "medium"
    heading = sanitize.line(title or f"A run of the {task.loop} loop", 120)
    parked = progress.model_copy(update={"ticket": ticket})
    with store.database.transaction():
        store.jobs.save_progress(parked)
        store.ledger.save_finding(
            FindingRecord(ticket, task.loop, "paused", heading, risk, waiting_for=analysis.waiting)
        )
    return parked


def pause_again(store: Store, progress: Progress, error: TouchstoneError) -> Progress:
    analysis = progress.analysis.model_copy(update={"waiting": f"it was approved, and then met {error.code}"})
    return pause(store, progress.model_copy(update={"analysis": analysis}))


def paused_error(progress: Progress) -> Paused:
    commands = (
        f"read it with `touchstone inspect {progress.ticket}`, then `touchstone resume {progress.ticket} approve`"
    )
    return Paused("awaiting-approval", f"{progress.analysis.waiting}; {commands}")


def answer_pause(store: Store, name: str, decision: str) -> Progress | None:
    """Carry out a decision, and put any work that follows in the queue. None if `name` is no paused run."""
    named = [each for each in store.ledger.findings("paused", *OPEN_STATES) if name and each.id.startswith(name)]
    finding = next((each for each in named if each.state == "paused"), None)
    if finding and len(named) > 1:
        raise UsageError("unknown-finding", f"{name} fits {', '.join(each.id for each in named)}; give more of the id")
    paused = finding and paused_runs(store).get(finding.id)
    if not (finding and paused):
        return None
    progress, task = paused.progress, paused.progress.task
    if decision != "close":
        check_loop_exists(store.repository, task.loop)
    with store.database.transaction():
        store.ledger.append("decision", task.loop, finding.id, decision=decision)
        if decision == "approve":
            released = progress.model_copy(update={"analysis": progress.analysis.model_copy(update={"waiting": None})})
            store.jobs.save_progress(released)
            store.ledger.save_finding(replace(finding, state="proposed", waiting_for=None))
        else:
            store.jobs.drop_progress(task)
            fingerprint = progress.analysis.candidate.fingerprint if progress.analysis.candidate else None
            closed = replace(finding, state="closed", waiting_for=None, fingerprint=fingerprint)
            store.ledger.save_finding(replace(closed, memory="forgotten") if decision == "reanalyze" else closed)
        if decision != "close":
            store.jobs.request(task)
        elif progress.issue:
            set_aside(store.ledger, progress.issue)
    return progress
