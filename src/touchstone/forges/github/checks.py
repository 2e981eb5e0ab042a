"""Checks on GitHub: workflows, commit statuses and check runs, and the details of those that failed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from urllib.parse import quote

from touchstone.core import sanitize
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.schema import Repository
from touchstone.forges.github import schema
from touchstone.ports.forge import MOST_DETAIL, Check, CheckState, Refused

# How far back to look for a workflow's latest run.
_MOST_RUNS = 500
_MOST_EXPLAINED = 5
_ACTIONS_APP = "github-actions"


class GitHubChecks(HostedForge):
    def check_state(self, name: str, branch: str) -> CheckState:
        tip = self._api.find(schema.Reference, f"/git/ref/heads/{quote(branch)}")
        if tip is None:
            return "missing"
        latest_run_state = partial(_latest_run_state, self._api, self._repository, branch)
        return _first_known(self._api, name, tip.sha, latest_run_state)

    def required_check_state(self, name: str, commit: str) -> CheckState:
        return _first_known(self._api, name, commit, partial(_commit_runs_state, self._api, commit))

    def checks(self, commit: str) -> list[Check]:
        """A source that we may not read counts as a pending check, so that it is never taken for a clean one."""
        found = []
        try:
            found += _statuses(self._api, commit)
        except Refused as refusal:
            found.append(_unreadable("commit statuses", refusal))
        try:
            runs = _check_runs(self._api, commit)
        except Refused as refusal:
            found.append(_unreadable("check runs", refusal))
            runs = _actions_jobs(self._api, commit)
        return found + _explained(self._api, runs)


def _first_known(api: Api, name: str, commit: str, state_of: Callable[[schema.Workflow], CheckState]) -> CheckState:
    """Looks for the name among workflows, then statuses, then check runs. A denial matters only if none has it."""
    denial = None
    sources: list[Callable[[], CheckState]] = [
        partial(_workflow_state, api, name, state_of),
        lambda: hosted.worst(check.state for check in _statuses(api, commit) if check.name == name),
        partial(_check_run_state, api, name, commit),
    ]
    for source in sources:
        try:
            if (state := source()) != "missing":
                return state
        except Refused as refusal:
            # An Enterprise Server without Actions has no such routes.
            if refusal.status != 404:
                denial = refusal
    if denial:
        raise denial
    return "missing"


def _workflow_state(api: Api, name: str, state_of: Callable[[schema.Workflow], CheckState]) -> CheckState:
    return hosted.worst(
        state_of(workflow)
        for workflow in api.each(schema.Workflow, "/actions/workflows", under="workflows")
        if workflow.state != "deleted" and name in (workflow.name, workflow.path, workflow.path.split("/")[-1])
    )


def _latest_run_state(api: Api, repository: Repository, branch: str, workflow: schema.Workflow) -> CheckState:
    for run in _runs_of(api, workflow, branch=branch):
        # The filter also passes a fork's branch of the same name, and a skipped run has no result.
        if run.head_repository and run.head_repository.id == repository.id and run.conclusion != "skipped":
            return run.state
    return "missing"


def _commit_runs_state(api: Api, commit: str, workflow: schema.Workflow) -> CheckState:
    """A push and a pull request each start a run, and one's success does not cancel the other's failure."""
    oldest_first = reversed(list(_runs_of(api, workflow, head_sha=commit)))
    return hosted.worst({run.event: run.state for run in oldest_first if run.conclusion != "skipped"}.values())


def _runs_of(api: Api, workflow: schema.Workflow, **filters: str) -> Iterator[schema.WorkflowRun]:
    path = f"/actions/workflows/{workflow.id}/runs"
    return islice(api.each(schema.WorkflowRun, path, under="workflow_runs", **filters), _MOST_RUNS)


def _check_run_state(api: Api, name: str, commit: str) -> CheckState:
    try:
        runs = _check_runs(api, commit, check_name=name)
    except Refused as refusal:
        runs = [job for job in _actions_jobs(api, commit) if job.name == name] if refusal.status == 403 else []
        if not runs:
            raise
    return hosted.worst(run.state for run in runs)


def _check_runs(api: Api, commit: str, **filters: str) -> list[schema.CheckRun]:
    """The check runs that count. GitHub also lists those of workflow runs that a later run replaced."""
    listed = list(api.each(schema.CheckRun, f"/commits/{commit}/check-runs", under="check_runs", **filters))
    if all(run.state != "failure" for run in listed):
        return listed
    return _without_replaced_failures(listed, _workflow_runs(api, commit))


def _actions_jobs(api: Api, commit: str) -> list[schema.CheckRun]:
    """The check runs of Actions, read as jobs. A fine-grained token can have access to Actions, but not Checks."""
    runs = _workflow_runs(api, commit)
    jobs = [
        job.model_copy(update={"app_slug": _ACTIONS_APP, "suite_id": run.check_suite_id})
        for run in runs
        for job in api.each(schema.CheckRun, f"/actions/runs/{run.id}/jobs", under="jobs")
    ]
    return _without_replaced_failures(jobs, runs)


def _workflow_runs(api: Api, commit: str) -> list[schema.CommitRun]:
    """Oldest first, without skipped runs."""
    runs = api.each_if_offered(schema.CommitRun, "/actions/runs", under="workflow_runs", head_sha=commit)
    return sorted((run for run in runs if run.conclusion != "skipped"), key=lambda run: run.id)


def _without_replaced_failures(checks: list[schema.CheckRun], runs: list[schema.CommitRun]) -> list[schema.CheckRun]:
    """Labelling or editing a pull request can start a workflow again, and cancel the run that opening it started."""
    latest = {(run.workflow_id, run.event): run for run in runs}
    successors = {
        run.check_suite_id: last
        for run in runs
        if run.check_suite_id and (last := latest[run.workflow_id, run.event]) is not run
    }
    done = {(check.suite_id, check.name) for check in checks if check.conclusion != "skipped"}
    kept = []
    for check in checks:
        successor = successors.get(check.suite_id or 0) if check.state == "failure" else None
        if successor is None:
            kept.append(check)
        elif successor.state == "pending":
            kept.append(check.model_copy(update={"status": successor.status}))
        elif (successor.check_suite_id, check.name) not in done and not _is_excused(check, successor):
            kept.append(check)
    return kept


def _is_excused(check: schema.CheckRun, successor: schema.CommitRun) -> bool:
    """A matrix that is cancelled before it expands leaves a name that no later run has."""
    return check.conclusion == "cancelled" and successor.state == "success"


def _unreadable(source: str, refusal: Refused) -> Check:
    if refusal.status != 403:
        raise refusal
    return Check(f"{source} (the token may not read them)", "pending", str(refusal), readable=False)


def _statuses(api: Api, commit: str) -> list[Check]:
    statuses = api.each(schema.Status, f"/commits/{commit}/status", under="statuses")
    return [hosted.check(status.context, hosted.state_named(status.state), status.description) for status in statuses]


def _explained(api: Api, runs: list[schema.CheckRun]) -> list[Check]:
    explained = [run for run in runs if run.state == "failure"][:_MOST_EXPLAINED]
    return [
        hosted.check(run.name, run.state, _detail(api, run) if run in explained else run.output.summary) for run in runs
    ]


def _detail(api: Api, run: schema.CheckRun) -> str:
    path = f"/check-runs/{run.id}/annotations"
    annotations = api.each_if_offered(schema.Annotation, path, paged=False) if run.output.annotations_count else []
    summary = "\n".join(filter(None, (run.output.title, run.output.summary)))
    places = "\n".join(f"{each.path}:{each.start_line}: {each.message or ''}" for each in annotations)
    parts = [sanitize.shorten(part, MOST_DETAIL // 4) for part in (summary, places) if part]
    if run.app_slug == _ACTIONS_APP:
        log = api.server.end_of_download(f"{api.root}/actions/jobs/{run.id}/logs")
        parts.append(_up_to_failure(log)[-(MOST_DETAIL - sum(len(part) + 2 for part in parts)) :])
    return "\n\n".join(filter(None, parts))


def _up_to_failure(log: str) -> str:
    """Drops the clean-up that a job logs after its error. Cuts at a line's end, so secrets are still recognised."""
    before, mark, after = log.rpartition("##[error]")
    return hosted.readable(before + mark + after.partition("\n")[0] if mark else log).strip()
