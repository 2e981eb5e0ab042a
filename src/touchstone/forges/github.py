"""GitHub: github.com, a data-residency subdomain of ghe.com, or an Enterprise Server."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Transient
from touchstone.forges import github_checks, hosted
from touchstone.forges.api import Api, Refused, token_fixes
from touchstone.forges.app_key import find_app_key
from touchstone.forges.base import BRANCH_PREFIX, CheckState, NewPullRequest, PullRequest
from touchstone.forges.cache import AnswerCache
from touchstone.forges.github_app import HEADERS, App
from touchstone.forges.github_artifacts import newest_artifact
from touchstone.forges.github_drafts import lacks_drafts, set_draft
from touchstone.forges.github_issues import GitHubIssues
from touchstone.forges.hosted import Account, Label, Repository
from touchstone.forges.titles import read_title, write_title
from touchstone.forges.tokens import TOKEN_VARIABLES, find_token
from touchstone.system import http, secrets
from touchstone.system.git import Remote

_TOKEN_CHECK_SECONDS = 3
_TOKEN_NEEDS = "write access to Contents and Pull requests, and read access to Actions, Checks and Commit statuses"


class _Head(BaseModel):
    ref: str
    sha: str
    repo: Repository | None


class _Pull(BaseModel):
    number: int
    node_id: str
    html_url: str
    state: str
    merged_at: str | None
    title: str
    body: str | None
    draft: bool = False
    labels: list[Label]
    user: Account | None
    head: _Head
    base: _Head


class _ViewerAnswer(BaseModel):
    data: dict[str, Account | None] | None = None


def site_of(settings: ForgeSettings) -> str:
    url = (settings.url or "https://github.com").rstrip("/").removesuffix("/api/v3")
    return "https://github.com" if hosted.host_of(url) in ("github.com", "www.github.com", "api.github.com") else url


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "GitHub":
    url = site_of(settings)
    slug = hosted.required(settings.slug, "slug", "github")
    if key := find_app_key():
        secrets.read_secret(TOKEN_VARIABLES["github"])  # Unused, and still to be kept out of patches.
        app = App(key, api_roots(url)[0], slug)
        return GitHub(url, slug, app, cache)
    return GitHub(url, slug, find_token("github", hosted.host_of(url)), cache)


def api_roots(url: str) -> tuple[str, str]:
    """Where the REST paths and `/graphql` start."""
    host = hosted.host_of(url)
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", f"https://api.{host}"
    return f"{url}/api/v3", f"{url}/api"


class GitHub(GitHubIssues):
    def __init__(self, url: str, slug: str, credential: App | str, cache: Path | None) -> None:
        self._url, self._slug, self._credential = url, slug, credential
        self._app = app = credential if isinstance(credential, App) else None
        rest, graphql = api_roots(url)
        renew = app.forget_token if app else None
        fixes = token_fixes("the App" if app else TOKEN_VARIABLES["github"], _TOKEN_NEEDS)
        if app:
            fixes[401] = "a new token was refused too; check the App's installation"
        account = f"app {credential.id}" if isinstance(credential, App) else credential
        answers = AnswerCache(cache, account) if cache else None
        self._rest = Api(http.Server(self._headers, renew), rest, {"per_page": 100}, fixes, answers)
        self._impatient = http.Server(self._headers, renew, _TOKEN_CHECK_SECONDS)
        self._graphql = replace(self._rest, root=graphql)

    def remote(self) -> Remote:
        if self._app:
            # Git cannot renew a token that was revoked early, so the API gets to meet the 401 first.
            with contextlib.suppress(http.Unreachable):
                self._impatient.send("GET", f"{self._rest.root}/repos/{self._slug}", {})
        return hosted.git_remote(self._url, self._slug, self._token())

    def open_pull_requests(self) -> list[PullRequest]:
        return [self._view(pull) for pull in self._api.each(_Pull, "/pulls", state="open")]

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        return map(self._view, self._api.each(_Pull, "/pulls", state="all"))

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        head = f"{self._repository.full_name.split('/')[0]}:{branch}"
        pulls = self._api.each(_Pull, "/pulls", state="all", head=head)
        return [self._view(pull) for pull in pulls if pull.head.ref == branch and self._is_internal(pull)]

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._api.get(_Pull, f"/pulls/{number}"))

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        return hosted.create_once(
            lambda: next((pull for pull in self.pull_requests_from(new.branch) if pull.state == "open"), None),
            lambda: self._create(new),
        )

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        pull = self._api.get(_Pull, f"/pulls/{number}")
        native = draft if pull.draft == draft else set_draft(self._graphql, pull.node_id, draft=draft)
        self._api.patch(f"/pulls/{number}", {"title": write_title(title, marked=draft and not native), "body": body})

    def close_pull_request(self, number: int) -> None:
        if self.pull_request(number).state == "open":
            self._api.patch(f"/pulls/{number}", {"state": "closed"})

    def comment(self, number: int, body: str) -> None:
        self._api.post(hosted.Comment, f"/issues/{number}/comments", {"body": body})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        for name in labels:
            self.create_label(name)
        if labels:
            self._api.post(Label, f"/issues/{number}/labels", {"labels": list(labels)}, repeatable=True)

    def check_state(self, name: str, branch: str) -> CheckState:
        return github_checks.check_state(self._api, self._repository, name, branch)

    def required_check_state(self, name: str, commit: str) -> CheckState:
        return github_checks.commit_state(self._api, name, commit)

    def account(self) -> str:
        _ = self._repository
        return self._login

    def check_can_push(self) -> None:
        hosted.check_can_push(self.remote(), self._rest.fixes[403])

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self._api.find(Label, f"/labels/{quote(name, safe='')}")]

    def create_label(self, name: str) -> None:
        if not self.missing_labels([name]):
            return
        try:
            self._api.post(Label, "/labels", {"name": name, "color": hosted.LABEL_COLOUR})
        except Refused as refusal:
            if "already_exists" not in str(refusal):
                raise

    def _reach_issues(self) -> None:
        if self._app:
            self._app.include_issues()

    def _token(self) -> str:
        return self._credential.token() if isinstance(self._credential, App) else self._credential

    def _headers(self) -> dict[str, str]:
        return {**HEADERS, "Authorization": f"Bearer {self._token()}"}

    @cached_property
    def _repository(self) -> Repository:
        return self._rest.get(Repository, f"/repos/{self._slug}")

    @cached_property
    def _api(self) -> Api:
        """Under the name that the repository has now, which may not be the configured one."""
        return replace(self._rest, root=f"{self._rest.root}/repos/{self._repository.full_name}")

    def newest_artifact(self, name: str, branch: str) -> tuple[int, bytes] | None:
        return newest_artifact(self._api, name, branch)

    @cached_property
    def _login(self) -> str:
        if self._app:
            return self._app.login
        try:
            return self._rest.get(Account, "/user").login
        except Refused as refusal:
            if refusal.status != 403:
                raise
        # Only an App's installation token is refused there. Its pull requests come from `name[bot]`.
        query = {"query": "query { viewer { login } }"}
        answer = self._graphql.post(_ViewerAnswer, "/graphql", query, repeatable=True)[0]
        viewer = (answer.data or {}).get("viewer")
        if viewer is None:
            raise Transient("forge-unavailable", f"{self._url} did not say whose token this is")
        return viewer.login.removesuffix("[bot]") + "[bot]"

    def _create(self, new: NewPullRequest) -> PullRequest:
        fields = {"head": new.branch, "base": new.base, "body": new.body}
        try:
            native = {**fields, "title": write_title(new.title, marked=False), "draft": new.draft}
            return self._view(self._api.post(_Pull, "/pulls", native)[0])
        except Refused as refusal:
            if not new.draft or not lacks_drafts(str(refusal)):
                raise
        marked = {**fields, "title": write_title(new.title, marked=True)}
        return self._view(self._api.post(_Pull, "/pulls", marked)[0])

    def _is_internal(self, pull: _Pull) -> bool:
        return pull.head.repo is not None and pull.head.repo.id == self._repository.id

    def _view(self, pull: _Pull) -> PullRequest:
        title, marked = read_title(pull.title)
        could_be_ours = self._is_internal(pull) and pull.head.ref.startswith(BRANCH_PREFIX)
        return PullRequest(
            number=pull.number,
            url=pull.html_url,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
            branch=pull.head.ref,
            base=pull.base.ref,
            head=pull.head.sha,
            title=title,
            body=pull.body or "",
            draft=pull.draft or marked,
            labels=tuple(label.name for label in pull.labels),
            ours=could_be_ours and pull.user is not None and self._is_ours(pull.user.login),
        )
