"""Runs a job's phases one by one, and saves each as it ends, since each may have cost money."""

import logging
from collections.abc import Collection, Sequence

from touchstone.config.loop import Loop
from touchstone.core import sanitize
from touchstone.core.candidate import Review
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.leads import Found
from touchstone.core.run_state import (
    Admission,
    Admitted,
    Analysis,
    Analyzing,
    Paused,
    Proposed,
    Section,
    Stopped,
    no_change,
)
from touchstone.pipeline import durations
from touchstone.pipeline.analyze.authoring import candidate_of, reason_to_drop
from touchstone.pipeline.analyze.phases import carried_over, is_finished
from touchstone.pipeline.analyze.prompts import brief_of, digest_of, follows_loop_brief, whole_loop_brief
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.recorder import RunRecorder
from touchstone.pipeline.stages import Stage
from touchstone.ports.coordination import Budget
from touchstone.ports.executor import Executor
from touchstone.state import holds
from touchstone.state.briefs import BriefStore
from touchstone.system import templates
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
_IMPORTED = Review(verdict="skipped", reason="This work was imported from another machine, so it is for a person.")


def analyze(
    state: Admitted,
    executor: Executor,
    budget: Budget,
    control: RunControl,
    recorder: RunRecorder,
    stages: Collection[Stage],
) -> Proposed | Paused | Stopped:
    job, admission, mirror, loop = state.job, state.admission, control.mirror, control.loop
    graph, focus = admission.graph, admission.focus
    assert graph
    control.announce("analyze")
    if "admit" not in stages:
        control.check_executor(job, executor)
    _check_base(state, mirror)
    analysis = carried_over(state.analysis, admission.base, graph, mirror)
    if admission.search and not analysis.finished_phases:
        control.check(durations.of_searching(loop.at(admission.base)))
        found = executor.find_leads(admission)
        if not found.leads:
            return no_change(job, "no-lead", _why_no_lead(found))
        log.info("%s: %s (lead 1 of %d)", loop.name, sanitize.line(found.leads[0].title, 200), found.waiting)
        analysis = analysis.model_copy(update={"lead": found.leads[0]})
        recorder.state = state.into(Analyzing, analysis=analysis)
    elif admission.lead:
        analysis = analysis.model_copy(update={"lead": admission.lead})
    admission = admission.model_copy(update={"lead": analysis.lead, "search": None})
    control.check(durations.of_attachments(loop))
    context = executor.context(admission) if loop.settings.attachment and not analysis.finished_phases else []
    if control.may_skip_audit(state) and focus and control.coverage.is_idle(focus, context):
        return control.coverage.skip(job, focus, admission.base)
    templates.keep_compiled(control.store.repository.state.templates)
    while not is_finished(analysis):
        analysis = _run_phase(admission, analysis, context, executor, budget, control)
        if job.mode != "publish":
            skipped = (*recorder.state.analysis.unapproved, *filter(None, [analysis.waiting]))
            analysis = analysis.model_copy(update={"waiting": None, "unapproved": skipped})
        with control.store.transaction():
            if focus and len(analysis.finished_phases) == 1 and not job.dry_run:
                control.coverage.note_audit(focus, context, analysis)
            elif focus and analysis.candidate and not job.dry_run:
                control.coverage.note_proposal()
            analysis = analysis.model_copy(update={"reading": None})
            saved = recorder.save_phase(analysis)
        if isinstance(saved, Paused):
            return saved
    recorder.state = state.into(Analyzing, analysis=analysis)
    if analysis.candidate and not analysis.ending and (job.saved_run or state.imported):
        analysis = _checked_again(state, analysis, loop, mirror)
        recorder.state = state.into(Analyzing, analysis=analysis)
    if ending := analysis.ending:
        return no_change(job, ending.reason, ending.detail, ending.finding)
    return state.into(Proposed, analysis=analysis, admission=admission, candidate=analysis.candidate)


def _why_no_lead(found: Found) -> str:
    taken = f"left alone as open, declined or given up: {found.taken:,}" if found.taken else ""
    return "; ".join(filter(None, ("no lead awaits work, so no model was called", taken, found.detail)))


def _run_phase(
    admission: Admission,
    before: Analysis,
    context: Sequence[Section],
    executor: Executor,
    budget: Budget,
    control: RunControl,
) -> Analysis:
    assert admission.graph
    loop, phase = control.loop, admission.graph.phase(before.at)
    engine = control.engine = loop.engine_for(phase)
    budget.begin_phase(engine, digest := digest_of(brief_of(loop, admission, phase)))
    if follows_loop_brief(admission.graph, phase) and not admission.assignment:
        BriefStore(control.store.database, loop.name).keep(digest, whole_loop_brief(loop, admission.graph))
    holds.check_no_cooldown(engine, control.store.schedule)
    control.check(durations.of_phase(loop.at(admission.base), phase))
    try:
        return executor.step(admission, before, context)
    except TouchstoneError as error:
        raise _explained(error, budget, before) from None
    finally:
        budget.cancel_unused()


def _explained(error: TouchstoneError, budget: Budget, before: Analysis) -> TouchstoneError:
    """The error to end with. If the repository's budget ended the call, finished phases wait for it to renew."""
    if error.code != "budget-exceeded":
        return error
    try:
        budget.engine_settings()
    except Postponed as spent:
        message = f"the engine was stopped, as {spent}"
        kind = Postponed(spent.code, message) if before.finished_phases else TouchstoneError(error.code, message)
        return kind.caused_by(error.code)
    return error


def _check_base(state: Admitted, mirror: Mirror) -> None:
    """Raises if a saved change's base has moved, or an imported patch does not apply.

    A change is published only on the commit that a person read it on.
    """
    admission, base, candidate = state.admission, state.analysis.base, state.analysis.candidate
    if state.job.saved_run and base != admission.base:
        moved = f"it was made on {str(base)[:12]}, and {admission.base_branch} is at {admission.base[:12]}"
        again = f"`touchstone run {state.job.loop} --dry-run` makes a new candidate"
        fix = f"{again}, and `touchstone resume ID approve` carries a paused run over"
        raise Blocked("base-moved", f"{moved}; {fix}")
    if state.imported and candidate and base == admission.base and not mirror.applies(base, candidate.patch):
        raise Blocked("patch-invalid", "the imported patch does not apply to its own base; export it again")


def _checked_again(state: Admitted, analysis: Analysis, loop: Loop, mirror: Mirror) -> Analysis:
    """Judge a change that was made earlier or elsewhere against today's scope, findings and pull requests."""
    saved, admission = analysis.candidate, state.admission
    assert saved
    changes = Changes.of_patch(mirror, saved.base, saved.patch)
    candidate = candidate_of(changes, saved.finding, None)
    # What a shadow run would have proposed is no reason not to propose it.
    proposed = tuple(each for each in admission.earlier if each.state != "shadowed")
    ending = reason_to_drop(candidate, changes, loop, admission.model_copy(update={"earlier": proposed}), mirror)
    rejected = analysis.review is not None and analysis.review.verdict == "reject"
    review = _IMPORTED if state.imported and not rejected else analysis.review
    return analysis.model_copy(update={"candidate": candidate, "ending": ending, "review": review})
