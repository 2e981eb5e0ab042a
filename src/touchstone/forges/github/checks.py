"""A name's state on GitHub, where it may be a workflow, a commit status or a check run."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from urllib.parse import quote

from pydantic import BaseModel

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted import Repository
from touchstone.forges.common.refusals import Refused
from touchstone.forges.github.check_runs import Run, actions_jobs, check_runs
from touchstone.ports.forge import CheckState

# How far back to look for a workflow's latest run.
_MOST_RUNS = 500


class _Workflow(BaseModel):
    id: int
    name: str
    path: str
    state: str


class _WorkflowRun(Run):
    event: str
    head_repository: Repository | None = None


class Status(BaseModel):
    context: str
    description: str | None = None
    state: str


class _Commit(BaseModel):
    sha: str


class _Reference(BaseModel):
    object: _Commit


def check_state(api: Api, repository: Repository, name: str, branch: str) -> CheckState:
    tip = api.find(_Reference, f"/git/ref/heads/{quote(branch)}")
    if tip is None:
        return "missing"
    return _first_known(api, name, tip.object.sha, partial(_latest_run_state, api, repository, branch))


def commit_state(api: Api, name: str, commit: str) -> CheckState:
    return _first_known(api, name, commit, partial(_commit_runs_state, api, commit))


def _first_known(api: Api, name: str, commit: str, state_of: Callable[[_Workflow], CheckState]) -> CheckState:
    """The first source that knows the name decides. A token may lack access to those it does not need."""
    denial = None
    for source in (
        partial(_workflow_state, api, name, state_of),
        partial(_status_state, api, name, commit),
        partial(_check_run_state, api, name, commit),
    ):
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


def _workflow_state(api: Api, name: str, state_of: Callable[[_Workflow], CheckState]) -> CheckState:
    return hosted.worst(
        state_of(workflow)
        for workflow in api.each(_Workflow, "/actions/workflows", under="workflows")
        if workflow.state != "deleted" and name in (workflow.name, workflow.path, workflow.path.split("/")[-1])
    )


def _latest_run_state(api: Api, repository: Repository, branch: str, workflow: _Workflow) -> CheckState:
    path = f"/actions/workflows/{workflow.id}/runs"
    for run in islice(api.each(_WorkflowRun, path, under="workflow_runs", branch=branch), _MOST_RUNS):
        # The filter also passes a fork's branch of the same name, and a skipped run shows nothing.
        if run.head_repository and run.head_repository.id == repository.id and run.conclusion != "skipped":
            return run.state
    return "missing"


def _commit_runs_state(api: Api, commit: str, workflow: _Workflow) -> CheckState:
    """A push and a pull request each start a run, and one's success does not cancel the other's failure."""
    runs = api.each(_WorkflowRun, f"/actions/workflows/{workflow.id}/runs", under="workflow_runs", head_sha=commit)
    oldest_first = reversed(list(islice(runs, _MOST_RUNS)))
    return hosted.worst({run.event: run.state for run in oldest_first if run.conclusion != "skipped"}.values())


def _status_state(api: Api, name: str, commit: str) -> CheckState:
    statuses = api.each(Status, f"/commits/{commit}/status", under="statuses")
    return hosted.worst(hosted.state_named(status.state) for status in statuses if status.context == name)


def _check_run_state(api: Api, name: str, commit: str) -> CheckState:
    try:
        runs = check_runs(api, commit, check_name=name)
    except Refused as refusal:
        runs = [job for job in actions_jobs(api, commit) if job.name == name] if refusal.status == 403 else []
        if not runs:
            raise
    return hosted.worst(run.state for run in runs)
