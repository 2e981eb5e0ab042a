"""Saves and finds the runs that stopped before publishing: rehearsed, imported or paused."""

import secrets
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.core.candidate import Verification
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.outcomes import FindingRecord
from touchstone.core.run_state import Analysis, Analyzing, EarlierFinding, OpenRun, Paused, SavedState
from touchstone.state.folder import KEPT_FILES, StateFolder, newest_first
from touchstone.state.store import Store
from touchstone.system.secrets import safe_to_show

_GATE_LOG_CHARACTERS = 20_000


class SavedRun(Value):
    """`verification` is only for display: publishing verifies the change again."""

    id: str
    origin: Literal["rehearsed", "imported", "paused"]
    state: Annotated[SavedState, Field(alias="progress")]
    verification: Verification | None = None


def save_run(state: StateFolder, run: SavedRun) -> None:
    if verification := run.verification:
        logs = ((gate, safe_to_show(gate.output)[-_GATE_LOG_CHARACTERS:]) for gate in verification.gates)
        gates = tuple(gate.model_copy(update={"output": log}) for gate, log in logs)
        run = run.model_copy(update={"verification": verification.model_copy(update={"gates": gates})})
    state.keep_candidate(run.id, run.model_dump_json().encode())


def save_rehearsal(store: Store, state: Analyzing, verification: Verification, name: str) -> str:
    """Save a dry or shadow run, and return its id. If `name` is another change's id, it gets a new one."""
    candidate = state.analysis.candidate
    assert candidate
    if (earlier := find_saved_run(store, name)) and earlier.state.analysis.candidate != candidate:
        name = candidate.digest[:12]
    save_run(store.repository.state, SavedRun(id=name, origin="rehearsed", state=state, verification=verification))
    _remove_old(store, name)
    return name


def _remove_old(store: Store, newest: str) -> None:
    """Delete the oldest dry runs and published runs. Shadow runs and imports stay, as they cannot be made again."""
    state = store.repository.state
    others = newest_first(file for file in state.candidates.glob("*.json") if file.stem != newest)
    for file in others[KEPT_FILES - 1 :]:
        finding = store.ledger.finding(file.stem)
        if finding and finding.state == "shadowed":
            continue
        with suppress(TouchstoneError):
            if (finding and finding.url) or ((run := _stored(state, file.stem)) and run.origin == "rehearsed"):
                file.unlink()


def without_lost(earlier: tuple[EarlierFinding, ...], store: Store) -> tuple[EarlierFinding, ...]:
    """Leave out shadowed findings whose saved run is gone, as after a restore, so that they can be found again."""
    folder = store.repository.state.candidates
    return tuple(each for each in earlier if each.state != "shadowed" or (folder / f"{each.id}.json").exists())


def find_saved_run(store: Store, name: str) -> SavedRun | None:
    return paused_runs(store).get(name) or _stored(store.repository.state, name)


def saved_run_named(store: Store, start: str) -> SavedRun:
    """The saved run whose id starts with `start`. Raises unless there is exactly one."""
    names = sorted({*paused_runs(store), *(file.stem for file in store.repository.state.candidates.glob("*.json"))})
    fitting = [name for name in names if start.strip() and name.startswith(start.strip())]
    if len(fitting) > 1:
        raise UsageError("unknown-candidate", f'"{start}" fits several candidates: {", ".join(fitting)}')
    if run := next((find_saved_run(store, name) for name in fitting), None):
        return run
    known = f"these are: {', '.join(names)}" if names else "`touchstone run LOOP --dry-run` makes one"
    raise UsageError("unknown-candidate", f'"{start}" is not a rehearsed, imported or paused run here; {known}')


def paused_runs(store: Store) -> dict[str, SavedRun]:
    return {
        state.paused_id: SavedRun(id=state.paused_id, origin="paused", state=state)
        for state in store.jobs.unfinished()
        if isinstance(state, Paused) and state.paused_id
    }


def _stored(state: StateFolder, name: str) -> SavedRun | None:
    file = state.candidates / f"{name}.json"
    try:
        return SavedRun.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        message = "this kept candidate cannot be read; delete it, and rehearse or import it again"
        raise TouchstoneError("candidate-damaged", message, path=str(file)) from None


def pause(store: Store, state: OpenRun, analysis: Analysis) -> Paused:
    """Save the run as paused, under an id for `touchstone resume`. Its pull request will have the same id."""
    name, candidate, loop = state.paused_id or secrets.token_hex(6), analysis.candidate, state.job.loop
    title = candidate.finding.title if candidate else state.issue.title if state.issue else None
    heading = sanitize.line(title or f"A run of the {loop} loop", 120)
    risk = candidate.finding.risk if candidate else "medium"
    paused = state.into(Paused, paused_id=name, analysis=analysis)
    waiting = FindingRecord(name, loop, "paused", heading, risk, waiting_for=analysis.waiting)
    leads, assignment = " ".join(analysis.lead.keys) if analysis.lead else "", state.job.assignment
    with store.transaction():
        store.jobs.save(paused)
        store.ledger.save_finding(replace(waiting, leads=leads, assignment=assignment.id if assignment else None))
    return paused


def pause_again(store: Store, state: OpenRun, error: TouchstoneError) -> Paused:
    return pause(
        store, state, state.analysis.model_copy(update={"waiting": f"it was approved, and then met {error.code}"})
    )
