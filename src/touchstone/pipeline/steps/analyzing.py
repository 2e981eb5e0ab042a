"""A run's phases, each saved as it ends."""

import hashlib

from touchstone.core.errors import Postponed, TouchstoneError
from touchstone.core.outcomes import RunResult
from touchstone.core.phase_graph import Phase
from touchstone.core.run_state import Analysis, Attachments
from touchstone.pipeline import durations, holds
from touchstone.pipeline.analyze.graph import carried_over, is_finished
from touchstone.pipeline.analyze.prompts import brief_of
from touchstone.pipeline.analyze.recheck import check_base, rechecked
from touchstone.pipeline.run import Run
from touchstone.system import templates
from touchstone.worker.saved_runs.pauses import pause


def analyze_run(run: Run) -> RunResult | None:
    attempt, admission, mirror = run.attempt, run.admission, run.access.mirror
    pipeline, focus = admission.pipeline, admission.focus
    assert pipeline
    if "admit" not in run.stages:
        run.check_executor()
    check_base(attempt.progress, admission, mirror)
    analysis = carried_over(attempt.progress.analysis, admission.base, pipeline, mirror)
    run.next_step(durations.of_attachments(run.loop))
    wanted = run.loop.settings.attachment and not analysis.finished_phases
    attachments = run.executor.attachments(admission) if wanted else []
    if run.may_rest and focus and focus.total and not focus.pending and run.coverage.has_seen(attachments):
        run.coverage.note_standing(focus.total, 0, admission.base)
        return run.covered()
    templates.keep_compiled(run.repository.state.templates)
    while not is_finished(analysis):
        analysis = _after_phase(run, pipeline.phase(analysis.at), analysis, attachments)
        _save(run, analysis, attachments)
        run.stop_if_paused()
    attempt.progress = attempt.progress.model_copy(update={"analysis": analysis})
    if not analysis.ending:
        analysis = rechecked(attempt.progress, run.loop, admission, mirror)
        attempt.progress = attempt.progress.model_copy(update={"analysis": analysis})
    ending = analysis.ending
    return run.result("no_change", ending.reason, ending.detail, ending.finding) if ending else None


def _after_phase(run: Run, phase: Phase, before: Analysis, attachments: Attachments) -> Analysis:
    engine = run.attempt.engine = run.loop.engine_for(phase)
    brief = brief_of(run.loop, run.admission, phase)
    run.attempt.brief = hashlib.sha256(brief.encode()).hexdigest()[:12]
    holds.check_engine_is_cool(engine, run.store.schedule)
    run.next_step(durations.of_phase(run.loop, phase))
    try:
        after = run.executor.step(run.admission, before, attachments)
    except TouchstoneError as error:
        raise _explained(run, error, before) from None
    finally:
        run.bookings.cancel_unused()
    if not run.is_rehearsal:
        return after
    passed = (*run.attempt.progress.analysis.unapproved, *filter(None, [after.waiting]))
    return after.model_copy(update={"waiting": None, "unapproved": passed})


def _explained(run: Run, error: TouchstoneError, before: Analysis) -> TouchstoneError:
    """When the repository's budget ended a call, the phases that are paid for wait for the next day or month."""
    if error.code != "budget-exceeded":
        return error
    try:
        run.bookings.engine_settings()
    except Postponed as spent:
        message = f"the engine was stopped, as {spent}"
        kind = Postponed(spent.code, message) if before.finished_phases else TouchstoneError(error.code, message)
        return kind.caused_by(error.code)
    return error


def _save(run: Run, analysis: Analysis, attachments: Attachments) -> None:
    with run.store.database.transaction():
        run.recorder.save_phase(analysis)
        if run.admission.focus and len(analysis.finished_phases) == 1 and not run.task.dry_run:
            found = analysis.ending is None or analysis.ending.reason not in ("nothing-found", "pipeline-ended")
            run.coverage.note_audit(run.admission.focus, attachments, found_something=found)
        if analysis.waiting:
            run.attempt.progress = pause(run.store, run.attempt.progress)
