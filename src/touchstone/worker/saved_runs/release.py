"""Puts a kept candidate through the stages, as a task of its own whose analysis is over."""

from touchstone.core.candidate import Review
from touchstone.core.errors import Blocked
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Analysis, Progress
from touchstone.state.saved_runs import SavedRun
from touchstone.state.store import Store, check_loop_exists
from touchstone.worker.runner import run_task

_CUT_SHORT = Review(verdict="skipped", reason="A person published this change before its pipeline had ended.")


def publish_kept(store: Store, kept: SavedRun) -> RunResult:
    saved = kept.progress
    check_loop_exists(store.repository, saved.task.loop)
    if saved.analysis.candidate is None:
        fix = f"`touchstone resume {kept.id} approve` lets it go on"
        raise Blocked("nothing-to-publish", f"{kept.id} has changed no file yet; {fix}")
    task = saved.task.model_copy(update={"dry_run": False, "candidate": kept.id})
    if store.jobs.progress(task) is None:
        if (finding := store.ledger.finding(kept.id)) and finding.url and finding.memory != "forgotten":
            return RunResult(task.loop, "no_change", "already-proposed", f"it is in {finding.url}", kept.id)
        _request(store, saved.model_copy(update={"task": task, "ticket": kept.id, "analysis": _ended(saved.analysis)}))
    return run_task(store, task)


def _request(store: Store, progress: Progress) -> None:
    """From here a wake finishes it, should this process die."""
    with store.database.transaction():
        store.jobs.save_progress(progress)
        store.jobs.request(progress.task)


def _ended(analysis: Analysis) -> Analysis:
    """An approval counts only at the pipeline's end, as a later phase might have undone it."""
    review = analysis.review
    stands = review is not None and (analysis.concluded or review.verdict == "reject")
    return analysis.model_copy(update={"concluded": True, "waiting": None, "review": review if stands else _CUT_SHORT})
