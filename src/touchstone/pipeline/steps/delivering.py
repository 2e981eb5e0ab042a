"""A run's last steps: its candidate is verified, and then published."""

from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Admission
from touchstone.pipeline import durations
from touchstone.pipeline.proposal import plan_publication
from touchstone.pipeline.publish import publish
from touchstone.pipeline.run import Run
from touchstone.pipeline.stages import Power


def verify_run(run: Run) -> RunResult | None:
    analysis = run.attempt.progress.analysis
    if analysis.candidate and (ticket := run.attempt.progress.ticket):
        named = analysis.candidate.model_copy(update={"finding_id": ticket})
        analysis = analysis.model_copy(update={"candidate": named})
    assert analysis.candidate
    run.next_step(durations.of_verifying(run.loop))
    verification = run.executor.verify(run.admission, analysis.candidate)
    independent = run.executor.is_independent()
    plan = plan_publication(run.loop, _counted(run), analysis, verification, run.attempt.slot, independent=independent)
    if not run.is_rehearsal:
        run.recorder.intend(plan)
        return None
    kind, kept = "a draft" if plan.draft else "a pull request", run.recorder.keep_rehearsed(plan, verification)
    reason = "dry-run" if run.task.dry_run else "shadow"
    return run.result("rehearsed", reason, f'would open {kind}, "{plan.title}"; {kept}', plan.finding)


def _counted(run: Run) -> Admission:
    """With the follow-ups that were really booked. One that goes on after a crash may need no engine."""
    revision = run.admission.revision
    revised = revision and run.store.ledger.finding(revision.follow_up.finding)
    if not (revision and revised):
        return run.admission
    return run.admission.model_copy(update={"revision": revision.model_copy(update={"count": revised.follow_ups})})


def publish_run(run: Run) -> RunResult:
    plan = run.attempt.progress.publication
    assert plan
    run.next_step(0)
    lease = run.lease or run.take_lease(plan)
    published = publish(plan, run.access.forge("publish", Power.WRITE_FORGE), run.access.mirror, lease.push)
    finding = run.attempt.finding = published.finding
    if published.repeat:
        return run.result("no_change", "already-proposed", f"the same change is in {finding.url}", finding.id)
    reason = "pull-request-revised" if plan.revision else "draft-opened" if plan.draft else "pull-request-opened"
    return run.result("completed", reason, f'"{plan.title}" is at {finding.url}', finding.id)
