"""The two steps of every job: install the dependencies with the registries' tokens alone, then run the job's stage."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import cast

from touchstone.app.services import config_at, open_sandbox, provisioning, record_failure, run_pipeline
from touchstone.app.worker import open_worker, worker_for
from touchstone.config.gates import targets_of
from touchstone.config.schema import EngineSettings
from touchstone.core import sanitize
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting import steps
from touchstone.core.reporting.report import Repair
from touchstone.core.run_state import Proposed
from touchstone.deploy.actions import pull_requests, workflow
from touchstone.deploy.actions.bundle import Bundle, Manifest, RunInTransit
from touchstone.deploy.actions.job import ActionsJob, nothing_received
from touchstone.deploy.actions.prepare import reserve_analysis, run_prepare
from touchstone.pipeline.history.conversation import Decision
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.stages import Stage
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.executor import Failure
from touchstone.state.repository import Repository
from touchstone.state.store import Store, open_store
from touchstone.worker.assignments import search
from touchstone.worker.pull_requests import updating
from touchstone.worker.pull_requests.decisions import resume
from touchstone.worker.reporting import local_view
from touchstone.worker.status_issue import update as status_issue
from touchstone.worker.worker import Worker

log = logging.getLogger(__name__)


def install(job: ActionsJob) -> None:
    job.refuse_secrets(allowed=workflow.install_secrets_of(job.name, job.repository.settings))
    if not workflow.runs_code(job.name):
        return
    repository = job.repository
    with repository.state.locked():
        try:
            workspace = Workspace(job.mirror, open_sandbox(repository, EngineSettings()))
            targets = targets_of(config_at(repository.config, job.mirror, job.head).settings)
            prepare(targets, workspace, provisioning(repository), repository.state.installed, job.head)
            job.attestation_file.write_text(job.attestation())
        except TouchstoneError as error:
            # Only the stage's step can decrypt the state, so that step records this, and the slot is not used up.
            log.warning("%s", error)
            job.install_error_file.write_text(Failure.of(error).model_dump_json())


def run_job(job: ActionsJob) -> list[RunResult]:
    job.refuse_secrets(allowed=workflow.secrets_of(job.name, job.repository.settings))
    if job.name == "prepare":
        return run_prepare(job)
    with job.repository.state.locked():
        received = job.receive()
        if received is None:
            raise nothing_received(job.name)
        if received[0] == "prepare" and job.name != "analysis":
            _charge_lost_analysis(job, received[1].manifest)
        if job.name != "snapshot":
            return _run_stage(job, *received)
    # A job that died left its run open, and this closes it. What it had saved goes on in the next workflow run.
    with open_worker(job.repository):
        job.save_state()
    return []


def _charge_lost_analysis(job: ActionsJob, manifest: Manifest) -> None:
    if manifest.attempt and manifest.attempt.admission:
        log.warning("%s: the analysis job left no bundle, which uses up a try", manifest.attempt.progress.job.loop)
        may_have_started = os.environ.get(workflow.ANALYSIS_STEP_VARIABLE) != "skipped"
        with open_store(job.repository) as store:
            reserve_analysis(store, manifest.attempt.model_copy(), may_have_started=may_have_started)


def _run_stage(job: ActionsJob, sender: workflow.JobName, bundle: Bundle) -> list[RunResult]:
    attempt, results = bundle.manifest.attempt, list[RunResult]()
    failed = job.install_error_file
    install_error = Failure.model_validate_json(failed.read_bytes()).error() if failed.exists() else None
    if workflow.runs_code(job.name) and not install_error:
        job.check_attestation()
    if attempt and sender == "analysis" and attempt.awaits_publishing:
        raise nothing_received(job.name)
    with open_store(job.repository) as store:
        worker = worker_for(store)
        try:
            if attempt:
                end = _advance(store, attempt, workflow.JOBS[job.name], install_error)
                results, attempt = ([end], None) if isinstance(end, RunResult) else ([], end)
            if job.name == "verify":
                updating.run_waiting_rechecks(worker, install_error)
                search.search_all(worker, lambda: job.head)
            if job.name == "publish":
                _carry_out_decision(worker, bundle.manifest)
                pull_requests.reconcile(worker, job.head)
        finally:
            if job.name == "publish":
                status_issue.keep_current(store, worker.adapters.forge, after_a_run=True, next_step=next_step)
            job.write_bundle(replace(bundle, manifest=bundle.manifest.model_copy(update={"attempt": attempt})))
        planned = attempt.awaits_publishing if attempt else None
        needs_reconciling = bundle.manifest.decision or pull_requests.is_due(store)
        job.set_outputs(
            analysis=False,
            verify=job.name == "analysis" and bool(attempt or _waits_for_the_sandbox(store)),
            publish=job.name != "publish" and bool(planned or needs_reconciling),
            candidate=planned or "",
        )
    return results


def _waits_for_the_sandbox(store: Store) -> bool:
    return bool(updating.waiting_rechecks(store.ledger) or search.awaiting_search(store))


def _advance(
    store: Store, attempt: RunInTransit, stage: Stage, error: TouchstoneError | None
) -> RunResult | RunInTransit:
    state = attempt.state_for(stage)
    if stage == "verify" and not isinstance(state, Proposed):
        return attempt
    end = record_failure(store, attempt, state, error) if error else run_pipeline(store, attempt, state, [stage])
    return end if isinstance(end, RunResult) else RunInTransit.of(attempt, end)


def _carry_out_decision(worker: Worker, manifest: Manifest) -> None:
    if manifest.decision:
        name, decision = manifest.decision
        try:
            finding = resume(worker, name, cast(Decision, decision), may_run_code=False)
        except Blocked as refusal:
            raise Blocked(refusal.code, f"{decision} was refused: {refusal}") from None
        log.info("%s: %s is done for %s", finding.loop, decision, finding.url)


def pending_repairs(repository: Repository) -> list[str]:
    """What needs a person, with the next step. On Actions they can see this only in the workflow's last run."""
    view = local_view(repository)
    repairs = view.repairs if view.health == "failing" else ()
    return [f"Repair: {repair.problem}\n  Next: {next_step(repair)}" for repair in repairs]


def next_step(repair: Repair) -> str:
    return steps.next_step(repair.reason, None, repair.finding, steps.OnActions())


def write_step_summary(repairs: list[str]) -> None:
    with Path(os.environ.get("GITHUB_STEP_SUMMARY", os.devnull)).open("a", encoding="utf-8") as summary:
        summary.writelines(f"{sanitize.code_block(repair)}\n\n" for repair in repairs)
