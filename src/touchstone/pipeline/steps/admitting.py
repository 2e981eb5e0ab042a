"""A run's first step: whether it starts, and with what."""

from touchstone.config.phases.loader import DEFAULT_PIPELINE, load_pipeline
from touchstone.context.harness.resolve import resolve_harness
from touchstone.core.errors import Blocked
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Admission
from touchstone.pipeline import holds
from touchstone.pipeline.admit import admit, admit_checkout
from touchstone.pipeline.run import Run
from touchstone.pipeline.stages import Power
from touchstone.sources.issues import Intake
from touchstone.state.saved_runs import without_lost


def admit_run(run: Run) -> RunResult | None:
    run.stop_if_paused()
    if _is_still_covered(run):
        return run.covered()
    _begin(run)
    loop, mirror, admission = run.loop, run.access.mirror, _admission(run)
    if run.works_on_issues and not _take_issue(run, admission.base):
        return run.result("no_change", "no-issue", f'no issue labelled "{loop.settings.issue_label}" awaits work')
    parts = {
        "harness": resolve_harness(run.repository, mirror, admission.base),
        "focus": None if run.task.follow_up or run.task.issue else run.coverage.choose(mirror, admission.base),
        # A follow-up repairs a change that has already been through its pipeline.
        "pipeline": load_pipeline(
            loop.config.files, DEFAULT_PIPELINE if run.task.follow_up else loop.settings.pipeline
        ),
        "issue": run.attempt.progress.issue,
        "earlier": without_lost(admission.earlier, run.store),
        "gates_first": _gates_keep_failing(run),
    }
    run.attempt.admission = admission.model_copy(update=parts)
    return None


def _gates_keep_failing(run: Run) -> bool:
    """An agent may be out to mend a failing gate, so it gets two tries, and more from a person who runs it by hand."""
    setback = run.store.setback_of(run.loop.name) if run.attempt.slot else None
    return bool(setback and setback.cause == "base-gate-failing" and setback.times > 1)


def _is_still_covered(run: Run) -> bool:
    """One question to the forge, so that a repository at rest costs next to nothing."""
    commit = run.coverage.covered_commit() if run.may_rest else None
    if commit is None:
        return False
    remote = run.access.forge("admit", Power.READ_FORGE).remote()
    branch = run.repository.forge_settings.default_branch
    run.attempt.asked_forge = True
    return run.access.mirror.remote_commit(remote, f"refs/heads/{branch}" if branch else "HEAD") == commit


def _begin(run: Run) -> None:
    """A missing key, a spent budget or a failed probe should stop a run before it asks anything of the forge."""
    if run.works_on_issues and "publish" not in run.stages:
        fix = f"use another backend, or remove loop.{run.loop.name}.issue_label"
        raise Blocked("policy-unsupported", f"a loop cannot work from issues on GitHub Actions; {fix}")
    holds.check_supported(run.loop)
    if not run.task.candidate:
        holds.check_engine_is_cool(run.loop.engine, run.store.schedule)
        run.bookings.engine_settings()
    if "analyze" in run.stages:
        run.check_executor()
    run.attempt.asked_forge = True
    if "publish" in run.stages and not run.is_rehearsal:
        run.take_lease(None)


def _admission(run: Run) -> Admission:
    repository, mirror, ledger = run.repository, run.access.mirror, run.store.ledger
    if run.task.dry_run and repository.checkout and not (run.works_on_issues or run.access.has_forge_token()):
        return admit_checkout(run.loop, repository.checkout, mirror, ledger)
    forge, approved = run.access.forge("admit", Power.READ_FORGE), run.attempt.progress.ticket is not None
    return admit(run.loop, run.task, repository.forge_settings, forge, mirror, ledger, approved=approved)


def _take_issue(run: Run, base: str) -> bool:
    taken = Intake(run.store, run.loop, run.access.forge("admit", Power.READ_FORGE), base).take(run.attempt.progress)
    run.attempt.progress = taken or run.attempt.progress
    return taken is not None
