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
from touchstone.state.store import Desk, check_loop_exists


class Paused(Blocked):
    """The slot has had its run, and the work is kept."""


def pause(desk: Desk, progress: Progress) -> Progress:
    """Give the run an id that a person can answer to. Its pull request will have the same."""
    analysis, task = progress.analysis, progress.task
    ticket = progress.ticket or secrets.token_hex(6)
    title = analysis.candidate.finding.title if analysis.candidate else progress.issue.title if progress.issue else None
    risk = analysis.candidate.finding.risk if analysis.candidate else "medium"
    heading = sanitize.line(title or f"A run of the {task.loop} loop", 120)
    parked = progress.model_copy(update={"ticket": ticket})
    with desk.database.transaction():
        desk.docket.save_progress(parked)
        desk.ledger.save_finding(
            FindingRecord(ticket, task.loop, "paused", heading, risk, waiting_for=analysis.waiting)
        )
    return parked


def pause_again(desk: Desk, progress: Progress, error: TouchstoneError) -> Progress:
    analysis = progress.analysis.model_copy(update={"waiting": f"it was approved, and then met {error.code}"})
    return pause(desk, progress.model_copy(update={"analysis": analysis}))


def paused_error(progress: Progress) -> Paused:
    commands = (
        f"read it with `touchstone inspect {progress.ticket}`, then `touchstone resume {progress.ticket} approve`"
    )
    return Paused("awaiting-approval", f"{progress.analysis.waiting}; {commands}")


def answer_pause(desk: Desk, name: str, decision: str) -> Progress | None:
    """Carry out a decision, and put any work that follows on the agenda. None if `name` is no paused run."""
    named = [each for each in desk.ledger.findings("paused", *OPEN_STATES) if name and each.id.startswith(name)]
    finding = next((each for each in named if each.state == "paused"), None)
    if finding and len(named) > 1:
        raise UsageError("unknown-finding", f"{name} fits {', '.join(each.id for each in named)}; give more of the id")
    paused = finding and paused_runs(desk).get(finding.id)
    if not (finding and paused):
        return None
    progress, task = paused.progress, paused.progress.task
    if decision != "close":
        check_loop_exists(desk.repository, task.loop)
    with desk.database.transaction():
        desk.ledger.append("decision", task.loop, finding.id, decision=decision)
        if decision == "approve":
            released = progress.model_copy(update={"analysis": progress.analysis.model_copy(update={"waiting": None})})
            desk.docket.save_progress(released)
            desk.ledger.save_finding(replace(finding, state="proposed", waiting_for=None))
        else:
            desk.docket.drop_progress(task)
            fingerprint = progress.analysis.candidate.fingerprint if progress.analysis.candidate else None
            closed = replace(finding, state="closed", waiting_for=None, fingerprint=fingerprint)
            desk.ledger.save_finding(replace(closed, memory="forgotten") if decision == "reanalyze" else closed)
        if decision != "close":
            desk.docket.request(task)
        elif progress.issue:
            set_aside(desk.ledger, progress.issue)
    return progress
