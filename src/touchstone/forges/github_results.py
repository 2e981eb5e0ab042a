"""Every check on a commit on GitHub, and what can be learnt of those that failed."""

from pydantic import BaseModel

from touchstone.core import inert
from touchstone.forges import hosted
from touchstone.forges.api import Api
from touchstone.forges.base import MOST_DETAIL, Check
from touchstone.forges.github_checks import Run, Status
from touchstone.forges.refusals import Refused

_MOST_EXPLAINED = 5


class _Output(BaseModel):
    title: str | None = None
    summary: str | None = None
    annotations_count: int = 0


class _Maker(BaseModel):
    slug: str = ""


class _CheckRun(Run):
    id: int
    name: str
    output: _Output
    app: _Maker | None = None


class _Annotation(BaseModel):
    path: str
    start_line: int
    message: str | None


def checks(api: Api, commit: str) -> list[Check]:
    """A source that we may not read counts as a pending check, so that it is never taken for a clean one."""
    found = []
    for name, source in (("commit statuses", _statuses), ("check runs", _check_runs)):
        try:
            found += source(api, commit)
        except Refused as refusal:
            if refusal.status != 403:
                raise
            found.append(Check(f"{name} (the token may not read them)", "pending", str(refusal)))
    return found


def _statuses(api: Api, commit: str) -> list[Check]:
    statuses = api.each(Status, f"/commits/{commit}/status", under="statuses")
    return [hosted.check(status.context, hosted.state_named(status.state), status.description) for status in statuses]


def _check_runs(api: Api, commit: str) -> list[Check]:
    runs = list(api.each(_CheckRun, f"/commits/{commit}/check-runs", under="check_runs"))
    explained = [run for run in runs if run.state == "failure"][:_MOST_EXPLAINED]
    return [
        hosted.check(run.name, run.state, _detail(api, run) if run in explained else run.output.summary) for run in runs
    ]


def _detail(api: Api, run: _CheckRun) -> str:
    path = f"/check-runs/{run.id}/annotations"
    annotations = api.each_if_offered(_Annotation, path, paged=False) if run.output.annotations_count else []
    summary = "\n".join(filter(None, (run.output.title, run.output.summary)))
    places = "\n".join(f"{each.path}:{each.start_line}: {each.message or ''}" for each in annotations)
    parts = [inert.shorten(part, MOST_DETAIL // 4) for part in (summary, places) if part]
    if run.app and run.app.slug == "github-actions":
        log = api.server.end_of_download(f"{api.root}/actions/jobs/{run.id}/logs")
        parts.append(_up_to_failure(log)[-(MOST_DETAIL - sum(len(part) + 2 for part in parts)) :])
    return "\n\n".join(filter(None, parts))


def _up_to_failure(log: str) -> str:
    """A job goes on to log its cleaning up. The rows are whole when secrets are looked for."""
    before, mark, after = log.rpartition("##[error]")
    return hosted.readable(before + mark + after.partition("\n")[0] if mark else log).strip()
