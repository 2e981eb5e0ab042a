"""The prepare job: restores the state, admits at most one run, and saves the state if it has changed."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from touchstone.app.repository import connect_forge
from touchstone.app.services import record_failure, run_pipeline
from touchstone.app.worker import open_worker
from touchstone.coordination.local_budget import LocalBudget
from touchstone.core.errors import Postponed, TouchstoneError, UsageError
from touchstone.core.events import CleanStart
from touchstone.core.job import Job
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Admitted
from touchstone.core.slots import Slot
from touchstone.deploy.actions import pull_requests, workflow
from touchstone.deploy.actions.bundle import Bundle, Manifest, RunInTransit, file_in_artifact
from touchstone.deploy.actions.job import NAME_FILE, STATE_FILE, ActionsJob, rules_of
from touchstone.forges.github.client import GitHub
from touchstone.pipeline.history.conversation import DECISIONS
from touchstone.state.ledger import Ledger
from touchstone.state.store import Store, open_store
from touchstone.system import clock
from touchstone.worker.cost import for_all_calls
from touchstone.worker.pull_requests import updating
from touchstone.worker.pull_requests.decisions import queue_gates_for_approval
from touchstone.worker.saved_runs.decisions import answer_pause, discard_publication
from touchstone.worker.wake import (
    due_loops,
    has_turn,
    recheck_failing_workflows,
    requested_jobs,
    unfinished_publications,
)
from touchstone.worker.worker import AssignedWork, Worker

log = logging.getLogger(__name__)
_PUBLICATION_FIRST = "publication-went-first"
_RENEWED, _RENEW_EVERY = "state-renewed-at", timedelta(hours=12)


def run_prepare(job: ActionsJob) -> list[RunResult]:
    decision = _decision()
    restored = _restore_state(job)
    before = _contents(job)
    with open_worker(job.repository, keep_turn=True) as worker:
        store = worker.store
        worker.fleet.begin_wake()
        if not restored:
            log.info("no earlier state was found, so this is a clean start")
            store.ledger.append(CleanStart(None, None))
        _renew(store.ledger)
        if decision and (answer_pause(store, *decision) or _discard_unpublished(store, *decision)):
            decision = None
        if decision and decision[1] == "approve":
            queue_gates_for_approval(store, worker.adapters.forge(), decision[0])
        assigned = worker.assignments(worker)
        assigned.exchange()
        pull_requests.check_for_changes(worker, job.head, manual=_is_manual())
        recheck_failing_workflows(worker)
        results: list[RunResult] = []
        attempt = None if decision else _admit_one(worker, assigned, job.head, results)
        admission = attempt.admission if attempt else None
        assigned.exchange()
        if not admission:
            worker.fleet.end()
        later = {
            "analysis": admission is not None,
            "verify": bool(updating.waiting_rechecks(store.ledger)) or assigned.awaits_search(),
            "publish": bool(decision or pull_requests.is_due(store) or (attempt and not admission)),
        }
    changed = any(later.values()) or _contents(job) != before
    if changed:
        _save(job, Manifest(attempt=attempt, decision=decision))
    candidate = (attempt and attempt.awaits_publishing and attempt.progress.finding) or ""
    job.set_outputs(**later, snapshot=changed, candidate=candidate)
    return results


def _save(job: ActionsJob, manifest: Manifest) -> None:
    """Write the next job's bundle. Then save a state that charges for the analysis, in case no later job saves one."""
    attempt = manifest.attempt
    admission = attempt.admission if attempt else None
    wanted = [
        *(pull.head for pull in (admission.competing if admission else ())),
        *([admission.revision.tree] if admission and admission.revision else []),
    ]
    objects = job.mirror.pack(wanted, job.head) if wanted else b""
    job.write_bundle(Bundle(manifest, b"", objects, rules_of(admission)))
    if attempt and admission:
        with open_store(job.repository) as store:
            reserve_analysis(store, attempt.model_copy())
    job.save_state()


def _contents(job: ActionsJob) -> object:
    with open_store(job.repository, create=False) as store:
        return store.contents()


def _renew(ledger: Ledger) -> None:
    """Change the state every 12 hours so that it is saved again, as GitHub may delete an artifact after a day."""
    last, now = ledger.fact(_RENEWED), clock.now()
    if last is None or abs(now - datetime.fromisoformat(last)) >= _RENEW_EVERY:
        ledger.set_fact(_RENEWED, now.isoformat())


def _decision() -> tuple[str, str] | None:
    candidate, decision = (
        os.environ.get(name, "").strip() for name in (workflow.CANDIDATE_VARIABLE, workflow.DECISION_VARIABLE)
    )
    if not candidate and decision in DECISIONS:
        raise UsageError("bad-arguments", f"to {decision}, give the finding's id as candidate_id")
    if candidate and decision not in DECISIONS:
        raise UsageError("bad-arguments", f"with a candidate_id, the decision is one of {', '.join(DECISIONS)}")
    return (candidate, decision) if candidate else None


def _is_manual() -> bool:
    """Whether a person started the workflow, without giving a decision."""
    return os.environ.get("GITHUB_EVENT_NAME") == "workflow_dispatch" and _decision() is None


def _restore_state(job: ActionsJob) -> bool:
    repository, forge = job.repository, connect_forge(job.repository)
    if not isinstance(forge, GitHub):
        raise TouchstoneError("policy-unsupported", 'GitHub Actions needs forge.provider = "github"')
    with repository.state.locked():
        branch = repository.forge_settings.default_branch or job.mirror.default_branch(forge.remote())
        if (found := forge.newest_artifact(workflow.STATE_ARTIFACT, branch)) is None:
            return False
        run, artifact = found
        # The name is not secret or sealed. Run ids are unique across repositories, so another's state stays refused.
        name = file_in_artifact(artifact, NAME_FILE, repository.name.encode()).decode(errors="replace")
        binding = job.state_binding(name, str(run))
        job.restore(Bundle.opened(file_in_artifact(artifact, STATE_FILE), binding, STATE_FILE), name)
    return True


def _admit_one(worker: Worker, assigned: AssignedWork, head: str, results: list[RunResult]) -> RunInTransit | None:
    store = worker.store
    for job, slot in _jobs_to_try(store, assigned):
        if slot and not has_turn(worker, job):
            continue
        attempt, saved = worker.start(job, slot)
        state = run_pipeline(store, attempt, saved, ["admit"])
        if isinstance(state, RunResult):
            results.append(state)
        elif isinstance(state, Admitted) and state.admission.base != head:
            # Later jobs take their dependencies and their configuration from the workflow's own commit.
            moved = Postponed("base-moved", "this workflow is not running on the default branch's last commit")
            results.append(record_failure(store, attempt, state, moved))
        else:
            return RunInTransit.of(attempt, state)
    return None


def _discard_unpublished(store: Store, name: str, decision: str) -> bool:
    """Apply `close` or `reanalyze` to a change that was refused before it had a pull request. True if it was one."""
    if decision == "approve":
        return False
    discarded = discard_publication(store, name, allow_again=decision == "reanalyze")
    if discarded and decision == "reanalyze":
        store.jobs.request(Job(loop=discarded.loop))
    return discarded is not None


def _jobs_to_try(store: Store, assigned: AssignedWork) -> Iterator[tuple[Job, Slot | None]]:
    """An unfinished publication goes first only every other time, so that one that keeps failing blocks nothing."""
    unfinished = unfinished_publications(store)
    keys = {job.key for job in unfinished}
    went_first = store.ledger.fact(_PUBLICATION_FIRST) == "yes"
    store.ledger.set_fact(_PUBLICATION_FIRST, "yes" if unfinished and not went_first else "")
    yield from ((job, None) for job in unfinished if not went_first)
    yield from ((job, None) for job in requested_jobs(store) if job.key not in keys)
    yield from ((job, None) for job in assigned.due_jobs())
    due = due_loops(store)
    if _is_manual():
        # Someone who has fixed a fault need not wait for the loop's next slot.
        failing = set(filter(store.is_failing, store.repository.settings.loop)) - keys - {loop.name for loop in due}
        yield from ((Job(loop=name), None) for name in sorted(failing))
    yield from ((Job(loop=loop.name), loop.slot) for loop in due if loop.name not in keys)
    yield from ((job, None) for job in unfinished if went_first)


def reserve_analysis(store: Store, attempt: RunInTransit, *, may_have_started: bool = True) -> None:
    """Charge one try and the most that the analysis job may spend, as its own records are lost if its runner is.

    A job that never reached its stage is charged only the try.
    """
    assert attempt.admission and attempt.admission.graph
    file = attempt.admission.graph.file
    budget = LocalBudget(store, attempt.progress.job, attempt)
    budget.begin_phase(for_all_calls(store.repository.loop(attempt.progress.job.loop), file), None)
    with suppress(Postponed):  # With the budget spent, no paid call can start.
        budget.reserve("analysis", file.phases[0])
    if not may_have_started:
        budget.cancel_unused()
