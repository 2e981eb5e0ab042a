"""Publishes the change of a saved run, as a job of its own that calls no engine."""

from touchstone.core.candidate import Review
from touchstone.core.errors import Blocked
from touchstone.core.job import Job, Republish
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Analysis, Analyzing
from touchstone.state.saved_runs import SavedRun
from touchstone.worker.runner import Worker

_CUT_SHORT = Review(verdict="skipped", reason="A person published this change before its pipeline had ended.")


def publish_kept(worker: Worker, kept: SavedRun) -> RunResult:
    store, saved = worker.store, kept.state
    store.repository.check_loop_exists(saved.job.loop)
    if saved.analysis.candidate is None:
        fix = f"`touchstone resume {kept.id} approve` lets it go on"
        raise Blocked("nothing-to-publish", f"{kept.id} has changed no file yet; {fix}")
    job = Job(loop=saved.job.loop, work=Republish(saved_run=kept.id, lead=saved.job.lead))
    if store.jobs.saved(job) is None:
        if (finding := store.ledger.finding(kept.id)) and finding.url and finding.memory != "forgotten":
            return RunResult(job.loop, "no_change", "already-proposed", f"it is in {finding.url}", kept.id)
        # Queued first, so that a wake finishes it if this process dies.
        with store.transaction():
            store.jobs.save(saved.into(Analyzing, job=job, paused_id=kept.id, analysis=_ended(saved.analysis)))
            store.jobs.request(job)
    return worker.run(job)


def _ended(analysis: Analysis) -> Analysis:
    """An approval counts only at the pipeline's end, as a later phase might have undone it."""
    review = analysis.review
    stands = review is not None and (analysis.concluded or review.verdict == "reject")
    return analysis.model_copy(update={"concluded": True, "waiting": None, "review": review if stands else _CUT_SHORT})
