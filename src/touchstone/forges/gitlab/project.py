"""One GitLab project: its address, who can read it, who may write to it, and its labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from touchstone.core.catalog import FORGES
from touchstone.core.errors import TouchstoneError
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api, ignore_refusal
from touchstone.forges.common.schema import ListedLabel
from touchstone.forges.gitlab import schema
from touchstone.ports.forge import Audience
from touchstone.system import http
from touchstone.system.git import Remote

SPEC = FORGES["gitlab"]
# The accounts of project tokens, group tokens and services.
_BOT = re.compile(r"(?:project|group)_\d+_bot|service_account_")


def encoded(name: str) -> str:
    """A project's, group's or branch's name as one part of a path."""
    return quote(name, safe="")


class GitLabProject:
    def __init__(self, url: str, slug: str, rest: Api, token: str) -> None:
        self._url, self._slug, self._rest, self._token = url, slug, rest, token
        self._levels: dict[int, int] = {}

    def remote(self) -> Remote:
        remote = hosted.git_remote(self._url, self._slug, self._token, SPEC.token_variable)
        return replace(remote, site=self._url, ci_file=self._ci_file)

    def audience(self) -> Audience:
        """The owner is the innermost group, as a subgroup can have members that its parent lacks."""
        project = self._fetch_project()
        owner = f"{hosted.host_of(self._url)}/{project.path_with_namespace.rpartition('/')[0]}".lower()
        # A project that anyone can see may still keep its code for its members.
        if project.visibility == "private" or project.repository_access_level == "private":
            return Audience("private", owner)
        is_public = project.visibility == "public" and self._is_shown_to_visitors(project)
        return Audience("public" if is_public else "internal", owner)

    def has_branch(self, branch: str) -> bool:
        return self._branch(branch) is not None

    def account(self) -> str:
        _ = self._project
        return self._user.username

    def check_can_push(self) -> None:
        hosted.check_can_push(self.remote(), self._rest.fixes[403])

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        """The list has the labels of the project's groups too."""
        known = {label.name for label in self._api.each(schema.Named, "/labels")}
        return [name for name in names if name not in known]

    def create_label(self, name: str) -> None:
        looks = {"color": f"#{hosted.LABEL_COLOUR}", "description": hosted.LABEL_DESCRIPTION}
        with ignore_refusal(409):
            self._api.post(schema.Named, "/labels", {"name": label_list([name]), **looks})

    def own_labels(self) -> list[str]:
        return [label.name for label in self._own_labels()]

    def labelled_texts(self, label: str) -> Iterator[str]:
        for path in ("/issues", "/merge_requests"):
            listed = self._api.each(schema.Labelled, path, state="all", labels=label)
            yield from (each.description or "" for each in listed if label in each.labels)

    def delete_label(self, name: str) -> None:
        for label in self._own_labels():
            if label.name == name:
                self._api.delete(f"/labels/{label.id}")

    def _own_labels(self) -> list[ListedLabel]:
        listed = self._api.each(ListedLabel, "/labels", include_ancestor_groups="false")
        return list(filter(hosted.is_own_label, listed))

    @cached_property
    def _project(self) -> schema.Project:
        return self._fetch_project()

    @cached_property
    def _api(self) -> Api:
        """The API of this project, by its id, which outlasts a rename."""
        return replace(self._rest, root=f"{self._rest.root}/projects/{self._project.id}")

    @cached_property
    def _user(self) -> schema.OwnUser:
        return self._rest.get(schema.OwnUser, "/user")

    def _fetch_project(self) -> schema.Project:
        return self._rest.get(schema.Project, f"/projects/{encoded(self._slug)}")

    def _branch(self, name: str) -> schema.Branch | None:
        return self._api.find(schema.Branch, f"/repository/branches/{encoded(name)}")

    def _ci_file(self) -> str:
        """Empty if it is the usual one, or is in another project or on another server."""
        path = self._project.ci_config_path or ""
        return "" if "@" in path or "://" in path else path

    def _is_shown_to_visitors(self, project: schema.Project) -> bool:
        with ignore_refusal(401, 403, 404):
            replace(self._rest, server=http.Server(dict)).get(schema.Identified, f"/projects/{project.id}")
            return True
        return False

    def _access_level(self, user: schema.User) -> int:
        """The highest of the roles that they have directly, from a parent group or from an invited one."""
        if user.id not in self._levels:
            member = self._api.find(schema.Member, f"/members/all/{user.id}")
            self._levels[user.id] = member.access_level if member and member.state == "active" else 0
        return self._levels[user.id]

    def _is_maintainer(self, user: schema.User) -> bool:
        return not _BOT.match(user.username) and self._access_level(user) >= schema.DEVELOPER


def label_list(names: Sequence[str]) -> str:
    for name in (name for name in names if "," in name):
        raise TouchstoneError("forge-rejected", f'GitLab would take the label "{name}" for two; remove its comma')
    return ",".join(dict.fromkeys(names))
