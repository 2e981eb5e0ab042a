"""A person's decisions on a run that has no pull request: let it go on, discard it, or publish its change."""

from dataclasses import replace

from touchstone.core.candidate import Review
from touchstone.core.errors import Blocked, UsageError
from touchstone.core.events import Decided
from touchstone.core.job import Job, Republish
from touchstone.core.outcomes import OPEN_STATES, FindingRecord, RunResult
from touchstone.core.run_state import Analysis, Analyzing, SavedState
from touchstone.state.saved_runs import SavedRun, paused_runs
from touchstone.state.store import Store
from touchstone.worker.worker import Worker

_SKIPPED = Review(verdict="skipped", reason="A person published this change before its pipeline had ended.")


def answer_pause(store: Store, name: str, decision: str) -> SavedState | None:
    """Carry out a decision, and queue any work that follows. None if `name` is no paused run."""
    named = [each for each in store.ledger.findings("paused", *OPEN_STATES) if name and each.id.startswith(name)]
    finding = next((each for each in named if each.state == "paused"), None)
    if finding and len(named) > 1:
        raise UsageError("unknown-finding", f"{name} fits {', '.join(each.id for each in named)}; give more of the id")
    paused = finding and paused_runs(store).get(finding.id)
    if not (finding and paused):
        return None
    state, job = paused.state, paused.state.job
    if decision != "close":
        store.repository.check_loop_exists(job.loop)
    with store.transaction():
        store.ledger.append(Decided(job.loop, finding.id, decision))
        if decision == "approve":
            store.jobs.save(state.into(Analyzing, analysis=state.analysis.model_copy(update={"waiting": None})))
            store.ledger.save_finding(replace(finding, state="proposed", waiting_for=None))
        else:
            store.jobs.drop_saved(job)
            fingerprint = state.analysis.candidate.fingerprint if state.analysis.candidate else None
            faulty = state.analysis.review is not None and state.analysis.review.verdict == "reject"
            closed = replace(finding, state="closed", waiting_for=None, fingerprint=fingerprint, faulty=faulty)
            store.ledger.save_finding(replace(closed, memory="forgotten") if decision == "reanalyze" else closed)
        if decision != "close":
            store.jobs.request(job)
        elif state.issue:
            store.ledger.set_aside(state.issue)
    return state


def discard_publication(store: Store, name: str, *, allow_again: bool) -> FindingRecord | None:
    """Discard the verified, unpublished change whose id starts with `name`. None if there is none."""
    plans = ((state.job, state.publication) for state in store.jobs.publications())
    named = [(job, plan) for job, plan in plans if name and plan.finding.startswith(name) and not plan.revision]
    if not named:
        return None
    if len(named) > 1:
        raise UsageError("unknown-finding", f"{name} fits several findings; give more of the id")
    ((job, plan),) = named
    discarded = replace(store.ledger.finding_named(name), state="closed", memory="forgotten" if allow_again else None)
    store.repository.state.keep_patch(plan.finding, plan.patch)
    with store.transaction():
        store.jobs.drop_saved(job)
        store.jobs.drop_request(job)
        store.ledger.append(Decided(job.loop, plan.finding, "reanalyze" if allow_again else "close"))
        store.ledger.save_finding(discarded)
    return discarded


def publish_saved_run(worker: Worker, run: SavedRun) -> RunResult:
    """Publish the run's change as it is, in a job of its own that calls no engine."""
    store, saved = worker.store, run.state
    store.repository.check_loop_exists(saved.job.loop)
    if saved.analysis.candidate is None:
        fix = f"`touchstone resume {run.id} approve` lets it go on"
        raise Blocked("nothing-to-publish", f"{run.id} has changed no file yet; {fix}")
    work = Republish(saved_run=run.id, issue=saved.job.issue, assignment=saved.job.assignment)
    job = Job(loop=saved.job.loop, work=work)
    if store.jobs.saved(job) is None:
        if (finding := store.ledger.finding(run.id)) and finding.url and finding.memory != "forgotten":
            return RunResult(job.loop, "no_change", "already-proposed", f"it is in {finding.url}", run.id)
        # Queued first, so that a wake finishes it if this process dies.
        with store.transaction():
            store.jobs.save(saved.into(Analyzing, job=job, paused_id=run.id, analysis=_ended(saved.analysis)))
            store.jobs.request(job)
            if finding and finding.state in ("shadowed", "closed") and not finding.url and store.level(job.loop):
                store.ledger.append(Decided(job.loop, finding.id, "accept"))
    return worker.run(job)


def _ended(analysis: Analysis) -> Analysis:
    """The analysis, as finished. An approval counts only at the pipeline's end, as a later phase might undo it."""
    review = analysis.review
    counts = review is not None and (analysis.concluded or review.verdict == "reject")
    return analysis.model_copy(update={"concluded": True, "waiting": None, "review": review if counts else _SKIPPED})
