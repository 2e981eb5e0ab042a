"""The admit stage: decides whether a job should run now, and on which commit. It only reads the forge."""

import logging
from collections.abc import Callable, Collection
from pathlib import Path

from touchstone.config.assigned import assigned_graph
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import DEFAULT_PIPELINE, load_pipeline
from touchstone.core.container import hub_url, in_container
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.job import FollowUp
from touchstone.core.leads import Search
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.run_state import (
    Admission,
    Admitted,
    Analyzing,
    CompetingPullRequest,
    EarlierFinding,
    Harness,
    Revision,
    Stopped,
)
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.conventions.preflight import check_branch_prefix
from touchstone.pipeline.conventions.template import find_template
from touchstone.pipeline.coverage import covered
from touchstone.pipeline.history import aftermath, follow_ups
from touchstone.pipeline.history.lineage import Lineage
from touchstone.pipeline.history.queue import why_full
from touchstone.pipeline.history.sync import sync_ledger
from touchstone.pipeline.privacy import check_may_use
from touchstone.pipeline.recorder import RunRecorder
from touchstone.pipeline.stages import Stage
from touchstone.ports.coordination import Budget
from touchstone.ports.executor import Executor
from touchstone.ports.forge import ForgeReader, PullRequest, ReadOnlyForge
from touchstone.ports.marker import marker_of
from touchstone.ports.source import Source
from touchstone.state import holds
from touchstone.state.ledger import Ledger
from touchstone.state.saved_runs import without_lost
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
_MOST_COMPETING, _MOST_UNJUDGED = 200, 10


def check_ready(
    state: Analyzing,
    forge: Callable[[], ReadOnlyForge],
    executor: Callable[[], Executor],
    budget: Budget,
    control: RunControl,
    stages: Collection[Stage],
) -> Analyzing | Stopped:
    """Find what would stop the run, such as a missing key, before anything is asked of the forge."""
    job, loop = state.job, control.loop
    control.announce("admit")
    if _is_still_covered(state, forge, control):
        return covered(job)
    check_supported(loop)
    if loop.settings.lock and "analyze" not in stages:
        fix = f"run on a host or in a container, or remove loop.{loop.name}.lock"
        raise Blocked("policy-unsupported", f"a lock cannot be kept across the jobs of a workflow; {fix}")
    if not job.saved_run:
        holds.check_no_cooldown(loop.engine, control.store.schedule)
        budget.engine_settings()
    if "analyze" in stages:
        control.check_executor(job, executor())
    control.attempt.asked_forge = True
    return state


def admit(
    state: Analyzing,
    forge: Callable[[], ReadOnlyForge],
    source: Callable[[], Source],
    harness: Callable[[str], Harness | None],
    control: RunControl,
    recorder: RunRecorder,
) -> Admitted | Stopped:
    loop, store, checkout = control.loop, control.store, control.store.repository.checkout
    assignment, tool = state.job.assignment, loop.settings.source and loop.settings.source.runs_a_tool
    needs_forge = assignment or (control.works_on_leads(state) and not tool)
    if state.job.dry_run and checkout and not (needs_forge or _has_token(forge)):
        admission = _from_checkout(checkout, control)
    else:
        check_may_use(assignment, forge())
        admission = _with_template(_from_forge(state, forge(), control), forge(), control)
    if control.works_on_leads(state):
        if isinstance(taken := source().take(state, admission.base), Stopped):
            return taken
        if isinstance(taken, Search):
            keys = store.leads.taken(shadow=loop.settings.shadow, but=state.paused_id)
            admission = admission.model_copy(update={"search": taken.model_copy(update={"taken": keys})})
        else:
            state = recorder.state = taken.into(Analyzing, job=taken.job.in_loop(shadow=loop.settings.shadow))
    job, may_skip = state.job, control.may_skip_audit(state)
    is_audit = not (job.follow_up or assignment or control.works_on_leads(state))
    # A follow-up repairs a change that has already been through its pipeline.
    pipeline = DEFAULT_PIPELINE if job.follow_up or assignment else loop.settings.pipeline
    is_assigned = assignment or (admission.revision and admission.revision.assignment)
    parts = {
        "harness": harness(admission.base),
        "focus": control.coverage.choose(admission.base, may_skip=may_skip) if is_audit else None,
        "graph": assigned_graph(load_pipeline(loop.config.files, pipeline), assignment),
        "assignment": store.assignments.behind(job),
        "shares_rules": bool(hub_url() and loop.config.settings.fleet_search.share and not is_assigned),
        "issue": state.issue,
        "earlier": without_lost(admission.earlier, store),
    }
    return state.into(Admitted, admission=admission.model_copy(update=parts))


def _is_still_covered(state: Analyzing, forge: Callable[[], ReadOnlyForge], control: RunControl) -> bool:
    """Whether the audited commit is still the default branch's last. It takes one request to the forge."""
    commit = control.coverage.covered_commit() if control.may_skip_audit(state) else None
    if commit is None:
        return False
    remote, branch = forge().remote(), control.store.repository.forge_settings.default_branch
    control.attempt.asked_forge = True
    return control.mirror.remote_commit(remote, f"refs/heads/{branch}" if branch else "HEAD") == commit


def _has_token(forge: Callable[[], ReadOnlyForge]) -> bool:
    try:
        forge()
    except TouchstoneError as error:
        if error.code != "forge-token-missing":
            raise
        return False
    return True


def _from_forge(state: Analyzing, forge: ReadOnlyForge, control: RunControl) -> Admission:
    job, loop, mirror, ledger = state.job, control.loop, control.mirror, control.store.ledger
    settings, remote = control.store.repository.forge_settings, forge.remote()
    branch = settings.default_branch or mirror.default_branch(remote)
    open_pulls = sync_ledger(forge, mirror, ledger)
    if job.mode == "shadow" and loop.settings.autonomy and not job.follow_up:
        _check_verdicts_keep_up(control)
    if job.mode == "publish" and not job.follow_up:
        # A run that a person has approved already has its place in the queue.
        if job.saved_run or state.paused_id is None:
            queue = ledger.findings(*OPEN_STATES, *(() if job.saved_run else ("paused",)))
            if reason := why_full(loop.settings, [finding for finding in queue if finding.loop == loop.name]):
                raise Blocked("open-pull-request", reason)
        check_branch_prefix(mirror, remote, loop.config.settings.git.branch_prefix)
        mends_ci = loop.settings.source and loop.settings.source.kind == "ci"
        for workflow in () if mends_ci else settings.required_workflows:
            check_workflow(workflow, branch, forge)
    base = mirror.fetch_branch(remote, branch)
    aftermath.note_reverts(control.store, mirror, remote, base)
    if follow_up := job.follow_up:
        revision = _revision(follow_up, base, forge, control)
        markers = (marker_of(pull) for pull in open_pulls if pull.number == revision.number)
        revision = revision.model_copy(update={"issue": next((each.issue for each in markers if each), None)})
        others = tuple(each for each in _earlier(loop, ledger) if each.id != follow_up.finding)
        lead = control.store.leads.lead_of(follow_up.finding)
        return Admission(base_branch=branch, base=base, earlier=others, revision=revision, lead=lead)
    competing = _competing([pull for pull in open_pulls if not pull.ours][:_MOST_COMPETING], forge, mirror)
    return Admission(base_branch=branch, base=base, earlier=_earlier(loop, ledger), competing=competing)


def _with_template(admission: Admission, forge: ForgeReader, control: RunControl) -> Admission:
    rules, is_kept = forge.description_rules(), control.store.repository.forge_settings.pull_request_template
    template = find_template(control.mirror, admission.base, rules) if is_kept else ""
    return admission.model_copy(update={"template": template, "longest_description": rules.longest})


def _check_verdicts_keep_up(control: RunControl) -> None:
    """Raises if too many changes await a verdict. Without one they earn no autonomy, and are not worth paying for."""
    store = control.store
    if len(store.autonomy.awaiting_verdict(store.repository.loop(control.loop.name))) >= _MOST_UNJUDGED:
        message = (
            f"waiting for a person to accept or decline {_MOST_UNJUDGED} changes; `touchstone autonomy` lists them"
        )
        raise Blocked("open-pull-request", message)


def _from_checkout(checkout: Path, control: RunControl) -> Admission:
    log.info("there is no forge token, so the rehearsal is on the checkout's last commit")
    base = control.mirror.fetch(Remote(str(checkout)), "HEAD", into="refs/touchstone/rehearsal", tags=True)
    if base is None:
        raise TouchstoneError("branch-missing", f"{checkout} has no commit; make one first")
    return Admission(base_branch="HEAD", base=base, earlier=_earlier(control.loop, control.store.ledger))


def check_supported(loop: Loop) -> None:
    if loop.config.settings.execution.remote and in_container():
        raise Blocked("policy-unsupported", 'a container does not run over SSH; set execution.target = "local"')


def check_workflow(name: str, branch: str, forge: ForgeReader) -> None:
    state = forge.check_state(name, branch)
    if state == "pending":
        raise Postponed("checks-pending", f'"{name}" is still running on {branch}')
    if state == "failure":
        message = f'"{name}" is failing on {branch}; no change is proposed until it passes'
        raise Blocked("safety-gate", message).caused_by("base-checks-failing")
    if state == "missing":
        raise Postponed("checks-missing", f'"{name}" has no run on {branch}; check forge.required_workflows')


def _revision(follow_up: FollowUp, base: str, forge: ForgeReader, control: RunControl) -> Revision:
    mirror, ledger = control.mirror, control.store.ledger
    finding = ledger.finding(follow_up.finding)
    if not (finding and finding.state in OPEN_STATES and finding.number and finding.branch and finding.head):
        raise Blocked("pull-request-gone", "the pull request is no longer open")
    remote = forge.remote()
    tip = mirror.fetch(remote, f"refs/heads/{finding.branch}", "refs/touchstone/revising")
    if tip is None or not (lineage := Lineage(mirror, remote, finding.head, tip, base)).is_ours:
        raise Blocked("branch-taken", f"a person has pushed to {finding.branch}, so it is left alone")
    tree, conflicts = lineage.on_base
    follow_ups.begin(ledger, finding, follow_up, control.attempt.run)
    return Revision(
        follow_up=follow_up,
        number=finding.number,
        branch=finding.branch,
        head=tip,
        count=finding.follow_ups + 1,
        title=finding.title,
        risk=finding.risk,
        claimed_proof=finding.proof in ("proven", "not_proven"),
        description=mirror.message(finding.head),
        tree=tree,
        conflicts=tuple(conflicts),
        leads=finding.leads,
        assignment=finding.assignment,
        rule=control.store.leads.rules().get(finding.id),
    )


def _competing(pulls: list[PullRequest], forge: ForgeReader, mirror: Mirror) -> tuple[CompetingPullRequest, ...]:
    if lacking := mirror.lacks([pull.head for pull in pulls]):
        mirror.fetch_objects(forge.remote(), [forge.head_ref(pull) for pull in pulls if pull.head in lacking])
        lacking = mirror.lacks(list(lacking))
    return tuple(CompetingPullRequest(url=pull.url, head=pull.head) for pull in pulls if pull.head not in lacking)


def _earlier(loop: Loop, ledger: Ledger) -> tuple[EarlierFinding, ...]:
    """The findings to remember: pinned ones first, then the newest. Only shadow runs heed a shadow run's."""
    unheeded = ("proposed", "paused", *(() if loop.settings.shadow else ("shadowed",)))
    remembered = (f for f in ledger.findings() if f.memory != "forgotten" and f.state not in unheeded)
    return tuple(
        EarlierFinding(
            id=f.id, title=f.title, state=f.state, fingerprint=f.fingerprint, rejection=f.rejection, faulty=f.faulty
        )
        for f in sorted(remembered, key=lambda finding: finding.memory != "pinned")
    )
