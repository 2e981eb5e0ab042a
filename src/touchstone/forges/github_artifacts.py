"""Finds the artifact that a workflow left on an earlier run."""

from pydantic import BaseModel

from touchstone.core.errors import Transient
from touchstone.forges.api import Api
from touchstone.system import http


class _Run(BaseModel):
    id: int = 0
    head_branch: str | None = None
    repository_id: int | None = None
    head_repository_id: int | None = None


class _Artifact(BaseModel):
    id: int
    expired: bool
    workflow_run: _Run | None = None


def newest_artifact(api: Api, name: str, branch: str) -> tuple[int, bytes] | None:
    """Its run's id and its zip. A fork's pull request can upload any name, so only our own `branch` counts."""
    found = [
        (artifact.id, run.id)
        for artifact in api.each(_Artifact, "/actions/artifacts", under="artifacts", name=name)
        if (run := artifact.workflow_run)
        and not artifact.expired
        and (run.head_branch, run.head_repository_id) == (branch, run.repository_id)
    ]
    if not found:
        return None
    artifact_id, run_id = max(found)
    try:
        return run_id, api.server.download(f"{api.root}/actions/artifacts/{artifact_id}/zip")
    except http.Unreachable as error:
        raise Transient("forge-unavailable", f"cannot download the artifact {name}: {error}") from error
