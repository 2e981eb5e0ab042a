"""GitHub: github.com, a data-residency subdomain of ghe.com, or an Enterprise Server."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Transient
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.cache import AnswerCache
from touchstone.forges.common.hosted import Account, Label, ListedRepository
from touchstone.forges.common.hosted_forge import End, Pull
from touchstone.forges.common.refusals import Refused, token_fixes
from touchstone.forges.common.titles import write_title
from touchstone.forges.github import checks
from touchstone.forges.github import graphql as github_graphql
from touchstone.forges.github import labels as github_labels
from touchstone.forges.github.app import App
from touchstone.forges.github.app_key import find_app_key
from touchstone.forges.github.artifacts import newest_artifact
from touchstone.forges.github.drafts import lacks_drafts, set_draft
from touchstone.forges.github.issues import GitHubIssues
from touchstone.forges.github.site import SPEC, api_roots, find_token, rest_api, signed, site_of
from touchstone.ports.forge import CheckState, NewPullRequest
from touchstone.system import http, secrets
from touchstone.system.git import Remote

_TOKEN_CHECK_SECONDS = 3
_TOKEN_NEEDS = "write access to Contents and Pull requests, and read access to Actions, Checks and Commit statuses"


class _End(End):
    branch: str = Field(alias="ref")
    repository_id: int | None = Field(None, validation_alias=AliasPath("repo", "id"))


class _Pull(Pull):
    node_id: str
    head: _End
    base: _End


class _Viewer(BaseModel):
    viewer: Account | None = None


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "GitHub":
    url = site_of(settings)
    slug = hosted.required(settings.slug, "slug", "github")
    if key := find_app_key():
        secrets.read_secret(SPEC.token_variable)  # Unused, and still to be kept out of patches.
        app = App(key, api_roots(url)[0], slug)
        return GitHub(url, slug, app, cache)
    return GitHub(url, slug, find_token(hosted.host_of(url)), cache)


def list_repositories(settings: ForgeSettings, owner: str) -> list[str]:
    url = site_of(settings)
    token = find_token(hosted.host_of(url))
    return hosted.list_repositories(rest_api(api_roots(url)[0], lambda: token, {}), SPEC, owner, _private_repositories)


def _private_repositories(api: Api, owner: str) -> list[ListedRepository]:
    """GitHub's list of a person's repositories holds only the public ones, even for that person."""
    found = api.each_if_offered(ListedRepository, "/user/repos", visibility="private", affiliation="owner,collaborator")
    return [each for each in found if each.full_name.casefold().startswith(f"{owner.casefold()}/")]


class GitHub(GitHubIssues):
    _pull_shape = _Pull

    def __init__(self, url: str, slug: str, credential: App | str, cache: Path | None) -> None:
        self._credential = credential
        self._app = app = credential if isinstance(credential, App) else None
        rest, graphql = api_roots(url)
        renew = app.forget_token if app else None
        self._credential_name = "the App" if app else SPEC.token_variable
        fixes = token_fixes(self._credential_name, _TOKEN_NEEDS)
        if app:
            fixes[401] = "a new token was refused too; check the App's installation"
        account = f"app {credential.id}" if isinstance(credential, App) else credential
        answers = AnswerCache(cache, account) if cache else None
        super().__init__(url, slug, replace(rest_api(rest, self._token, fixes, renew), cache=answers))
        self._impatient = http.Server(lambda: signed(self._token()), renew, _TOKEN_CHECK_SECONDS)
        self._graphql = replace(self._rest, root=graphql)

    def remote(self) -> Remote:
        if self._app:
            # Git cannot renew a token that was revoked early, so the API gets to meet the 401 first.
            with contextlib.suppress(http.Unreachable):
                self._impatient.send("GET", f"{self._rest.root}/repos/{self._slug}", {})
        return super().remote()

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        pull = self._api.get(_Pull, f"/pulls/{number}")
        native = draft if pull.draft == draft else set_draft(self._graphql, pull.node_id, draft=draft)
        self._api.patch(f"/pulls/{number}", {"title": write_title(title, marked=draft and not native), "body": body})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        for name in labels:
            self.create_label(name)
        if labels:
            self._api.post(Label, f"/issues/{number}/labels", {"labels": list(labels)}, repeatable=True)

    def check_state(self, name: str, branch: str) -> CheckState:
        return checks.check_state(self._api, self._repository, name, branch)

    def required_check_state(self, name: str, commit: str) -> CheckState:
        return checks.commit_state(self._api, name, commit)

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        return github_labels.missing(self._api, names)

    def create_label(self, name: str) -> None:
        if self.missing_labels([name]):
            if self._app and self._app.may_write_issues:
                self._app.include_issues()
            github_labels.create(self._api, name)

    def newest_artifact(self, name: str, branch: str) -> tuple[int, bytes] | None:
        return newest_artifact(self._api, name, branch)

    def _reach_issues(self) -> None:
        if self._app:
            self._app.include_issues()

    def _token(self) -> str:
        return self._credential.token() if isinstance(self._credential, App) else self._credential

    def _ask_login(self) -> str:
        if self._app:
            return self._app.login
        try:
            return super()._ask_login()
        except Refused as refusal:
            if refusal.status != 403:
                raise
        # Only an App's installation token is refused there. Its pull requests come from `name[bot]`.
        data = github_graphql.ask(self._graphql, _Viewer, "query { viewer { login } }")
        if data is None or data.viewer is None:
            raise Transient("forge-unavailable", f"{self._url} did not say whose token this is")
        return data.viewer.login.removesuffix("[bot]") + "[bot]"

    def _head_filter(self, branch: str) -> dict[str, str]:
        return {"head": f"{self._repository.full_name.split('/')[0]}:{branch}"}

    def _create(self, new: NewPullRequest) -> Pull:
        fields = {"head": new.branch, "base": new.base, "body": new.body}
        try:
            native = {**fields, "title": write_title(new.title, marked=False), "draft": new.draft}
            return self._api.post(_Pull, "/pulls", native)[0]
        except Refused as refusal:
            if not new.draft or not lacks_drafts(str(refusal)):
                raise
        marked = {**fields, "title": write_title(new.title, marked=True)}
        return self._api.post(_Pull, "/pulls", marked)[0]
