"""Checks on Gitea and Forgejo. A check's name may be a workflow file's or a commit status's."""

import base64
import re
from urllib.parse import quote

import yaml

from touchstone.forges.common import hosted
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.gitea import schema
from touchstone.ports.forge import Check, CheckState

_WORKFLOW_FOLDERS = (".forgejo/workflows", ".gitea/workflows", ".github/workflows")
_NOT_STARTED = ("Waiting to run", "Blocked by required conditions")
_ACTIONS_CONTEXT = re.compile(r"((.*?) ?(?<!\S)/ (.+)) \(\w+\)")


class GiteaChecks(HostedForge):
    def check_state(self, name: str, branch: str) -> CheckState:
        tip = self._api.find(schema.BranchTip, f"/branches/{quote(branch)}")
        return self.required_check_state(name, tip.sha) if tip else "missing"

    def required_check_state(self, name: str, commit: str) -> CheckState:
        names = {name}
        if name.endswith((".yml", ".yaml")):
            names.add(self._workflow_name(name.split("/")[-1], commit))
        return hosted.worst(check.state for check in self.checks(commit) if names & _names_of(check.name))

    def checks(self, commit: str) -> list[Check]:
        history = sorted(self._api.each(schema.Status, f"/commits/{commit}/statuses"), key=lambda status: status.id)
        latest = {status.context: status for status in history}.values()
        return list(map(_check, latest))

    def _workflow_name(self, file_name: str, commit: str) -> str:
        """Reads the name that its statuses use from the file, since only the repository's owner may list runs."""
        for folder in _WORKFLOW_FOLDERS:
            if file := self._api.find(schema.File, f"/contents/{folder}/{quote(file_name)}", ref=commit):
                try:
                    # This loader gives every scalar as text, as Gitea reads a name.
                    workflow = yaml.load(base64.b64decode(file.content or ""), yaml.BaseLoader)
                except yaml.YAMLError:
                    break
                return str(workflow.get("name", "")) if isinstance(workflow, dict) else file_name
        return file_name


def _check(status: schema.Status) -> Check:
    check = hosted.check(status.context, hosted.state_named(status.status), status.description)
    return check._replace(queued=check.state == "pending" and status.description in _NOT_STARTED)


def _names_of(context: str) -> set[str]:
    """Actions posts `workflow / job (event)`, which can be named by its workflow, its job, or both."""
    match = _ACTIONS_CONTEXT.fullmatch(context)
    return {context, *match.groups()} if match else {context}
