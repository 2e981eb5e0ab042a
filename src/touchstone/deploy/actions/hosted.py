"""The install step, and the jobs after prepare. Each does one stage of the same run that a host does whole."""

import logging
import os
from dataclasses import replace
from typing import cast

from touchstone.app.services import advance_run, give_up, open_sandbox
from touchstone.app.worker import worker_for
from touchstone.config.loop import targets_of
from touchstone.config.schema import EngineSettings
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Proposed
from touchstone.deploy.actions import jobs, tending
from touchstone.deploy.actions.booking import book_analysis
from touchstone.deploy.actions.bundle import Bundle, Manifest, RunInTransit
from touchstone.deploy.actions.opening import open_run
from touchstone.deploy.actions.station import ActionsJob, nothing_received
from touchstone.executors.ssh.messages import Failure
from touchstone.pipeline.history.conversation import Decision
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.workspace import Workspace
from touchstone.state.store import Store, open_store
from touchstone.worker.pull_requests import recheck
from touchstone.worker.pull_requests.resume import resume
from touchstone.worker.runner import Worker, locked_store

log = logging.getLogger(__name__)


def install(station: ActionsJob) -> None:
    station.refuse_secrets(beyond=[])
    if not jobs.runs_code(station.job):
        return
    repository = station.repository
    with repository.state.locked():
        try:
            workspace = Workspace(station.mirror, open_sandbox(repository, EngineSettings()))
            prepare(targets_of(repository.settings), workspace, repository.state.installed, station.head)
            station.attestation_file.write_text(station.attestation())
        except TouchstoneError as error:
            # Only the stage's step can open the state, to record this without it costing the slot.
            log.warning("%s", error)
            station.obstacle_file.write_text(Failure.of(error).model_dump_json())


def do_job(station: ActionsJob) -> list[RunResult]:
    station.refuse_secrets(beyond=jobs.secrets_of(station.job, station.repository.settings))
    if station.job == "prepare":
        return open_run(station)
    with station.repository.state.locked():
        received = station.receive()
        if received is None:
            raise nothing_received(station.job)
        if received[0] == "prepare" and station.job != "analysis":
            _book_lost_analysis(station, received[1].manifest)
        if station.job != "snapshot":
            return _do_stage(station, *received)
    # A job that died left its run open, and this closes it. What it had saved goes on in the next workflow run.
    with locked_store(station.repository):
        station.keep_state()
    return []


def _book_lost_analysis(station: ActionsJob, manifest: Manifest) -> None:
    if manifest.attempt and manifest.attempt.admission:
        log.warning("%s: the analysis job left no bundle, which uses up a try", manifest.attempt.progress.job.loop)
        may_have_started = os.environ.get(jobs.ANALYSIS_STEP_VARIABLE) != "skipped"
        with open_store(station.repository) as store:
            book_analysis(store, manifest.attempt.model_copy(), may_have_started=may_have_started)


def _do_stage(station: ActionsJob, sender: jobs.JobName, bundle: Bundle) -> list[RunResult]:
    job, attempt, results = station.job, bundle.manifest.attempt, list[RunResult]()
    failed = station.obstacle_file
    obstacle = Failure.model_validate_json(failed.read_bytes()).error() if failed.exists() else None
    if jobs.runs_code(job) and not obstacle:
        station.check_attestation()
    if attempt and sender == "analysis" and attempt.awaits_publishing:
        raise nothing_received(job)
    with open_store(station.repository) as store:
        worker = worker_for(store)
        try:
            if attempt:
                end = _take_stage(store, attempt, job, obstacle)
                results, attempt = ([end], None) if isinstance(end, RunResult) else ([], end)
            if job == "verify":
                recheck.run_waiting_rechecks(worker, obstacle)
            if job == "publish":
                _carry_out_decision(worker, bundle.manifest)
                tending.tend(worker, station.head)
        finally:
            station.hand_on(replace(bundle, manifest=bundle.manifest.model_copy(update={"attempt": attempt})))
        planned = attempt.awaits_publishing if attempt else None
        to_tend = bundle.manifest.decision or tending.is_due(store)
        station.tell_workflow(
            analysis=False,
            verify=job == "analysis" and bool(attempt or recheck.waiting_rechecks(store.ledger)),
            publish=job != "publish" and bool(planned or to_tend),
            candidate=planned or "",
        )
    return results


def _take_stage(
    store: Store, attempt: RunInTransit, job: jobs.JobName, obstacle: TouchstoneError | None
) -> RunResult | RunInTransit:
    state = attempt.state_for(jobs.JOBS[job])
    if job == "verify" and not isinstance(state, Proposed):
        return attempt
    end = give_up(store, attempt, state, obstacle) if obstacle else advance_run(store, attempt, state, [jobs.JOBS[job]])
    return end if isinstance(end, RunResult) else RunInTransit.of(attempt, end)


def _carry_out_decision(worker: Worker, manifest: Manifest) -> None:
    if manifest.decision:
        name, decision = manifest.decision
        try:
            finding = resume(worker, name, cast(Decision, decision), may_run_code=False)
        except Blocked as refusal:
            raise Blocked(refusal.code, f"{decision} was refused: {refusal}") from None
        log.info("%s: %s is done for %s", finding.loop, decision, finding.url)
