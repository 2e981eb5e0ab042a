"""Every check on a commit on GitHub, and what can be learnt of those that failed."""

from pydantic import BaseModel

from touchstone.core import sanitize
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.refusals import Refused
from touchstone.forges.github.check_runs import ACTIONS_APP, CheckRun, actions_jobs, check_runs
from touchstone.forges.github.checks import Status
from touchstone.ports.forge import MOST_DETAIL, Check

_MOST_EXPLAINED = 5


class _Annotation(BaseModel):
    path: str
    start_line: int
    message: str | None


def checks(api: Api, commit: str) -> list[Check]:
    """A source that we may not read counts as a pending check, so that it is never taken for a clean one."""
    found = []
    try:
        found += _statuses(api, commit)
    except Refused as refusal:
        found.append(_unreadable("commit statuses", refusal))
    try:
        runs = check_runs(api, commit)
    except Refused as refusal:
        found.append(_unreadable("check runs", refusal))
        runs = actions_jobs(api, commit)
    return found + _explained(api, runs)


def _unreadable(source: str, refusal: Refused) -> Check:
    if refusal.status != 403:
        raise refusal
    return Check(f"{source} (the token may not read them)", "pending", str(refusal), readable=False)


def _statuses(api: Api, commit: str) -> list[Check]:
    statuses = api.each(Status, f"/commits/{commit}/status", under="statuses")
    return [hosted.check(status.context, hosted.state_named(status.state), status.description) for status in statuses]


def _explained(api: Api, runs: list[CheckRun]) -> list[Check]:
    explained = [run for run in runs if run.state == "failure"][:_MOST_EXPLAINED]
    return [
        hosted.check(run.name, run.state, _detail(api, run) if run in explained else run.output.summary) for run in runs
    ]


def _detail(api: Api, run: CheckRun) -> str:
    path = f"/check-runs/{run.id}/annotations"
    annotations = api.each_if_offered(_Annotation, path, paged=False) if run.output.annotations_count else []
    summary = "\n".join(filter(None, (run.output.title, run.output.summary)))
    places = "\n".join(f"{each.path}:{each.start_line}: {each.message or ''}" for each in annotations)
    parts = [sanitize.shorten(part, MOST_DETAIL // 4) for part in (summary, places) if part]
    if run.app and run.app.slug == ACTIONS_APP:
        log = api.server.end_of_download(f"{api.root}/actions/jobs/{run.id}/logs")
        parts.append(_up_to_failure(log)[-(MOST_DETAIL - sum(len(part) + 2 for part in parts)) :])
    return "\n\n".join(filter(None, parts))


def _up_to_failure(log: str) -> str:
    """A job goes on to log its cleaning up. The rows are whole when secrets are looked for."""
    before, mark, after = log.rpartition("##[error]")
    return hosted.readable(before + mark + after.partition("\n")[0] if mark else log).strip()
