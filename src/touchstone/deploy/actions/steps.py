"""The install step, and the jobs after prepare. Each does one stage of the same run that a host does whole."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import cast

from touchstone.app.services import advance_run, give_up, open_sandbox
from touchstone.app.worker import worker_for
from touchstone.config.loop import targets_of
from touchstone.config.schema import EngineSettings
from touchstone.core import sanitize
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.outcomes import RunResult
from touchstone.core.reporting import reasons
from touchstone.core.reporting.report import Repair
from touchstone.core.run_state import Proposed
from touchstone.deploy.actions import pull_requests, workflow
from touchstone.deploy.actions.bundle import Bundle, Manifest, RunInTransit
from touchstone.deploy.actions.job import ActionsJob, nothing_received
from touchstone.deploy.actions.prepare import book_analysis, open_run
from touchstone.pipeline.history.conversation import Decision
from touchstone.pipeline.prepare.stage import prepare
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.executor import Failure
from touchstone.state.repository import Repository
from touchstone.state.store import Store, open_store
from touchstone.worker.pull_requests import recheck
from touchstone.worker.pull_requests.resume import resume
from touchstone.worker.reporting import local_view
from touchstone.worker.runner import Worker, locked_store

log = logging.getLogger(__name__)
_RUN = "`gh workflow run touchstone.yml`"
_COMMANDS = {
    "run": _RUN,
    "doctor": _RUN,
    "logs": "see the log of the job that failed",
    "secret": f"`gh secret set NAME`, or `touchstone actions setup` for the App, then {_RUN}",
    "install": f"install it in the action that actions.tools_action names, then {_RUN}",
    "configure": f"correct that in touchstone.toml, run `touchstone actions init`, push both files, then {_RUN}",
    "restore": "delete the newest touchstone-state artifact, and the one before it is used",
}


def install(station: ActionsJob) -> None:
    station.refuse_secrets(beyond=[])
    if not workflow.runs_code(station.job):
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


def run_job(station: ActionsJob) -> list[RunResult]:
    station.refuse_secrets(beyond=workflow.secrets_of(station.job, station.repository.settings))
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
        may_have_started = os.environ.get(workflow.ANALYSIS_STEP_VARIABLE) != "skipped"
        with open_store(station.repository) as store:
            book_analysis(store, manifest.attempt.model_copy(), may_have_started=may_have_started)


def _do_stage(station: ActionsJob, sender: workflow.JobName, bundle: Bundle) -> list[RunResult]:
    job, attempt, results = station.job, bundle.manifest.attempt, list[RunResult]()
    failed = station.obstacle_file
    obstacle = Failure.model_validate_json(failed.read_bytes()).error() if failed.exists() else None
    if workflow.runs_code(job) and not obstacle:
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
                pull_requests.tend(worker, station.head)
        finally:
            station.hand_on(replace(bundle, manifest=bundle.manifest.model_copy(update={"attempt": attempt})))
        planned = attempt.awaits_publishing if attempt else None
        to_tend = bundle.manifest.decision or pull_requests.is_due(store)
        station.tell_workflow(
            analysis=False,
            verify=job == "analysis" and bool(attempt or recheck.waiting_rechecks(store.ledger)),
            publish=job != "publish" and bool(planned or to_tend),
            candidate=planned or "",
        )
    return results


def _take_stage(
    store: Store, attempt: RunInTransit, job: workflow.JobName, obstacle: TouchstoneError | None
) -> RunResult | RunInTransit:
    state = attempt.state_for(workflow.JOBS[job])
    if job == "verify" and not isinstance(state, Proposed):
        return attempt
    end = (
        give_up(store, attempt, state, obstacle)
        if obstacle
        else advance_run(store, attempt, state, [workflow.JOBS[job]])
    )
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
    view = local_view(repository)
    repairs = view.repairs if view.health == "failing" else ()
    return [f"Repair: {repair.problem}\n  Next: {next_step(repair)}" for repair in repairs]


def next_step(repair: Repair) -> str:
    again = f"`gh workflow run touchstone.yml -f candidate_id={repair.finding} -f decision=reanalyze`"
    discard = f"to start afresh instead, {again}" if repair.finding else f"check it with {_RUN}"
    return reasons.reason(repair.reason).step.format(**_COMMANDS, discard=discard)


def write_step_summary(repairs: list[str]) -> None:
    with Path(os.environ.get("GITHUB_STEP_SUMMARY", os.devnull)).open("a", encoding="utf-8") as summary:
        summary.writelines(f"{sanitize.code_block(repair)}\n\n" for repair in repairs)
