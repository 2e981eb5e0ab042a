"""Finds the artifact that a workflow left on an earlier run."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import AwareDatetime, BaseModel

from touchstone.core.errors import Transient
from touchstone.forges.common.api import Api
from touchstone.system import http

_ENOUGH_OLDER = 100


class _Run(BaseModel):
    id: int = 0
    head_branch: str | None = None
    repository_id: int | None = None
    head_repository_id: int | None = None


class _Artifact(BaseModel):
    id: int
    expired: bool
    created_at: AwareDatetime | None
    workflow_run: _Run | None = None


def newest_artifact(api: Api, name: str, branch: str) -> tuple[int, bytes] | None:
    """Its run's id and its zip. A fork's pull request can upload any name, so only our own `branch` counts."""
    found = _newest(api.each(_Artifact, "/actions/artifacts", under="artifacts", name=name), branch)
    if found is None:
        return None
    _, artifact_id, run_id = found
    try:
        return run_id, api.server.download(f"{api.root}/actions/artifacts/{artifact_id}/zip")
    except http.Unreachable as error:
        raise Transient("forge-unavailable", f"cannot download the artifact {name}: {error}") from error


def _newest(artifacts: Iterable[_Artifact], branch: str) -> tuple[datetime, int, int] | None:
    """Its time, its id and its run's. GitHub promises no order, and months of wakes fill more pages than a
    workflow's token may fetch in an hour, so reading stops once a page's worth has held nothing newer.
    """
    best, since = None, 0
    for artifact in artifacts:
        run, since = artifact.workflow_run, since + 1
        ours = run and (run.head_branch, run.head_repository_id) == (branch, run.repository_id)
        if run and ours and artifact.created_at and not artifact.expired:
            candidate = artifact.created_at, artifact.id, run.id
            if best is None or candidate > best:
                best, since = candidate, 0
        if best and since >= _ENOUGH_OLDER:
            break
    return best
