"""The check runs that count on a commit. GitHub also lists those of workflow runs that later ones replaced."""

from pydantic import BaseModel

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.ports.forge import CheckState

ACTIONS_APP = "github-actions"


class Run(BaseModel):
    """A workflow run, a job or a check run."""

    status: str
    conclusion: str | None = None

    @property
    def state(self) -> CheckState:
        return hosted.state_named(self.conclusion or "") if self.status == "completed" else "pending"


class _Output(BaseModel):
    title: str | None = None
    summary: str | None = None
    annotations_count: int = 0


class _Maker(BaseModel):
    slug: str = ""


class _Suite(BaseModel):
    id: int | None


class CheckRun(Run):
    id: int
    name: str
    output: _Output = _Output()
    app: _Maker | None = None
    check_suite: _Suite | None = None


class _WorkflowRun(Run):
    id: int
    workflow_id: int
    event: str
    check_suite_id: int | None = None


def check_runs(api: Api, commit: str, **filters: str) -> list[CheckRun]:
    listed = list(api.each(CheckRun, f"/commits/{commit}/check-runs", under="check_runs", **filters))
    if all(run.state != "failure" for run in listed):
        return listed
    return _without_replaced_failures(listed, _workflow_runs(api, commit))


def actions_jobs(api: Api, commit: str) -> list[CheckRun]:
    """Those that Actions made, read as jobs. A fine-grained token can be given Actions, but never Checks."""
    runs = _workflow_runs(api, commit)
    jobs = [
        job.model_copy(update={"app": _Maker(slug=ACTIONS_APP), "check_suite": _Suite(id=run.check_suite_id)})
        for run in runs
        for job in api.each(CheckRun, f"/actions/runs/{run.id}/jobs", under="jobs")
    ]
    return _without_replaced_failures(jobs, runs)


def _workflow_runs(api: Api, commit: str) -> list[_WorkflowRun]:
    """Oldest first. A skipped run shows nothing."""
    runs = api.each_if_offered(_WorkflowRun, "/actions/runs", under="workflow_runs", head_sha=commit)
    return sorted((run for run in runs if run.conclusion != "skipped"), key=lambda run: run.id)


def _without_replaced_failures(checks: list[CheckRun], runs: list[_WorkflowRun]) -> list[CheckRun]:
    """Labelling or editing a pull request can start a workflow again, and cancel the run that opening it started."""
    latest = {(run.workflow_id, run.event): run for run in runs}
    successors = {
        run.check_suite_id: last
        for run in runs
        if run.check_suite_id and (last := latest[run.workflow_id, run.event]) is not run
    }
    done = {(_suite(check), check.name) for check in checks if check.conclusion != "skipped"}
    kept = []
    for check in checks:
        successor = successors.get(_suite(check) or 0) if check.state == "failure" else None
        if successor is None:
            kept.append(check)
        elif successor.state == "pending":
            kept.append(check.model_copy(update={"status": successor.status}))
        elif (successor.check_suite_id, check.name) not in done and not _is_excused(check, successor):
            kept.append(check)
    return kept


def _is_excused(check: CheckRun, successor: _WorkflowRun) -> bool:
    """A matrix that is cancelled before it expands leaves a name that no later run has."""
    return check.conclusion == "cancelled" and successor.state == "success"


def _suite(check: CheckRun) -> int | None:
    return check.check_suite.id if check.check_suite else None
