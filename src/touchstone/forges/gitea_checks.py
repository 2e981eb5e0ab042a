"""A name's state on Gitea, where it may be a workflow file or a commit status."""

import base64
import re
from urllib.parse import quote

import yaml
from pydantic import BaseModel

from touchstone.forges import hosted
from touchstone.forges.api import Api
from touchstone.forges.base import CheckState

_WORKFLOW_FOLDERS = (".gitea/workflows", ".github/workflows")
_ACTIONS_CONTEXT = re.compile(r"((.*?) ?(?<!\S)/ (.+)) \(\w+\)")


class _File(BaseModel):
    content: str | None


class _Status(BaseModel):
    id: int
    context: str
    status: str


class _Commit(BaseModel):
    id: str


class _Branch(BaseModel):
    commit: _Commit


def check_state(api: Api, name: str, branch: str) -> CheckState:
    tip = api.find(_Branch, f"/branches/{quote(branch)}")
    if tip is None:
        return "missing"
    names = {name}
    if name.endswith((".yml", ".yaml")):
        names.add(_workflow_name(api, name.split("/")[-1], tip.commit.id))
    history = sorted(api.each(_Status, f"/commits/{tip.commit.id}/statuses"), key=lambda status: status.id)
    latest = {status.context: status.status for status in history if names & _names_of(status.context)}
    return hosted.worst(hosted.state_named(word) for word in latest.values())


def _names_of(context: str) -> set[str]:
    """Actions posts `workflow / job (event)`, which answers to the workflow, the job, or both."""
    match = _ACTIONS_CONTEXT.fullmatch(context)
    return {context, *match.groups()} if match else {context}


def _workflow_name(api: Api, file_name: str, commit: str) -> str:
    """What its statuses call it, which may be nothing. Only the repository's owner may list the runs."""
    for folder in _WORKFLOW_FOLDERS:
        if file := api.find(_File, f"/contents/{folder}/{quote(file_name)}", ref=commit):
            try:
                # This loader gives every scalar as text, as Gitea reads a name.
                workflow = yaml.load(base64.b64decode(file.content or ""), yaml.BaseLoader)
            except yaml.YAMLError:
                break
            return str(workflow.get("name", "")) if isinstance(workflow, dict) else file_name
    return file_name
