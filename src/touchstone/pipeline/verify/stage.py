"""Has the executor check a proposed change, and saves all that publishing it will need."""

from touchstone.core.candidate import Candidate
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Admission, Proposed, Stopped, Verified, no_change
from touchstone.pipeline import durations
from touchstone.pipeline.analyze.authoring import repeat_of_faulty
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.conventions.wording import Wording
from touchstone.pipeline.recorder import RunRecorder
from touchstone.pipeline.verify.proposal import describe_proposal, plan_publication
from touchstone.ports.executor import Executor
from touchstone.state.flaky_tests import note_flaky
from touchstone.system.changes import Changes


def verify(state: Proposed, executor: Executor, control: RunControl, recorder: RunRecorder) -> Verified | Stopped:
    """A dry run or a shadow run ends here, and keeps its change for a person."""
    loop, job = control.loop, state.job
    candidate = state.candidate.model_copy(update={"finding_id": state.paused_id or state.candidate.finding_id})
    control.announce("verify")
    control.check(durations.of_verifying(loop.at(candidate.base)))
    verification = executor.verify(state.admission.model_copy(update={"lead": state.analysis.lead}), candidate)
    if not job.dry_run:
        note_flaky(control.store.database, verification)
    admission = _with_revision_facts(state.admission, candidate, control)
    analysis = state.analysis.model_copy(update={"candidate": candidate})
    independent = executor.is_independent()
    wording = Wording(loop.config.settings.git, control.mirror, candidate.base, verification.paths, loop.name)
    slot = control.attempt.slot
    # A revision leaves its pull request as a person has set it.
    unearned = bool(loop.settings.autonomy) and not admission.revision and control.store.opens_only_drafts(loop.name)
    plan = plan_publication(
        loop, admission, analysis, verification, slot, wording, independent=independent, unearned=unearned
    )
    if plan.faulty and (repeat := repeat_of_faulty(candidate, admission, control.mirror)):
        return no_change(job, repeat.reason, repeat.detail, repeat.finding)
    change = describe_proposal(loop, admission, analysis, verification, unearned=unearned)
    if job.mode == "publish":
        return recorder.save_verified(plan, change, verification.rule)
    kind, kept = "a draft" if plan.draft else "a pull request", recorder.keep_rehearsed(plan, verification, change)
    if job.mode == "shadow" and loop.settings.autonomy and not plan.revision:
        kept += f"; give your verdict with `touchstone accept {plan.finding}` or `touchstone decline {plan.finding}`"
    reason = "dry-run" if job.dry_run else "shadow"
    result = RunResult(job.loop, "rehearsed", reason, f'would open {kind}, "{plan.title}"; {kept}', plan.finding)
    return Stopped(result=result, finding=None if job.dry_run else plan.record("shadowed"))


def _with_revision_facts(admission: Admission, candidate: Candidate, control: RunControl) -> Admission:
    """Add the files that it changed, and the follow-ups really used. A run that goes on after a crash may use none."""
    revision = admission.revision
    revised = revision and control.store.ledger.finding(revision.follow_up.finding)
    if not (revision and revised):
        return admission
    tree = Changes.of_patch(control.mirror, candidate.base, candidate.patch).tree
    paths = tuple(change.path for change in Changes(control.mirror, revision.tree, tree).files)
    facts = {"count": revised.follow_ups, "changed_paths": paths}
    return admission.model_copy(update={"revision": revision.model_copy(update=facts)})
