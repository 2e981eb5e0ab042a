"""A name's state on Gitea, where it may be a workflow file or a commit status."""

import base64
import re
from urllib.parse import quote

import yaml
from pydantic import BaseModel

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.ports.forge import Check, CheckState

_WORKFLOW_FOLDERS = (".gitea/workflows", ".github/workflows")
_ACTIONS_CONTEXT = re.compile(r"((.*?) ?(?<!\S)/ (.+)) \(\w+\)")


class _File(BaseModel):
    content: str | None


class _Status(BaseModel):
    id: int
    context: str
    status: str
    description: str | None = None


class _Commit(BaseModel):
    id: str


class _Branch(BaseModel):
    commit: _Commit


def check_state(api: Api, name: str, branch: str) -> CheckState:
    tip = api.find(_Branch, f"/branches/{quote(branch)}")
    return commit_state(api, name, tip.commit.id) if tip else "missing"


def commit_state(api: Api, name: str, commit: str) -> CheckState:
    names = {name}
    if name.endswith((".yml", ".yaml")):
        names.add(_workflow_name(api, name.split("/")[-1], commit))
    return hosted.worst(check.state for check in checks(api, commit) if names & _names_of(check.name))


def checks(api: Api, commit: str) -> list[Check]:
    history = sorted(api.each(_Status, f"/commits/{commit}/statuses"), key=lambda status: status.id)
    latest = {status.context: status for status in history}
    return [hosted.check(name, hosted.state_named(each.status), each.description) for name, each in latest.items()]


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
