"""GitHub: github.com, a data-residency subdomain of ghe.com, or an Enterprise Server."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from pydantic import BaseModel

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Transient
from touchstone.forges import github_checks, hosted
from touchstone.forges.api import Api, Refused
from touchstone.forges.base import BRANCH_PREFIX, CheckState, NewPullRequest, PullRequest
from touchstone.forges.hosted import Account, Label, Repository
from touchstone.forges.titles import read_title, write_title
from touchstone.forges.tokens import TOKEN_VARIABLES, find_token
from touchstone.system import http
from touchstone.system.git import Remote

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_TOKEN_NEEDS = (
    "write access to Contents and Pull requests, and read access to Actions, Checks and Commit statuses"
)


class _Head(BaseModel):
    ref: str
    sha: str
    repo: Repository | None


class _Pull(BaseModel):
    number: int
    html_url: str
    state: str
    merged_at: str | None
    title: str
    body: str | None
    draft: bool = False
    labels: list[Label]
    user: Account | None
    head: _Head


class _ViewerAnswer(BaseModel):
    data: dict[str, Account | None] | None = None


def open_forge(settings: ForgeSettings, origin: str | None) -> "GitHub":
    url = (settings.url or "https://github.com").rstrip("/").removesuffix("/api/v3")
    if hosted.host_of(url) in ("github.com", "www.github.com", "api.github.com"):
        url = "https://github.com"
    slug = hosted.required(settings.slug, "slug", "github")
    token = find_token("github", hosted.host_of(url))
    return GitHub(url, slug, lambda: token)


def api_roots(url: str) -> tuple[str, str]:
    """Where the REST paths and `/graphql` start."""
    host = hosted.host_of(url)
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", f"https://api.{host}"
    return f"{url}/api/v3", f"{url}/api"


class GitHub:
    def __init__(self, url: str, slug: str, token: Callable[[], str]) -> None:
        self._url, self._slug, self._token = url, slug, token
        rest, graphql = api_roots(url)
        server = http.Server(lambda: {**_HEADERS, "Authorization": f"Bearer {token()}"})
        self._rest = Api(server, rest, {"per_page": 100}, TOKEN_VARIABLES["github"], _TOKEN_NEEDS)
        self._graphql = replace(self._rest, root=graphql)

    def remote(self) -> Remote:
        return hosted.git_remote(self._url, self._slug, self._token())

    def open_pull_requests(self) -> list[PullRequest]:
        return [self._view(pull) for pull in self._api.each(_Pull, "/pulls", state="open")]

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        head = f"{self._repository.full_name.split('/')[0]}:{branch}"
        pulls = self._api.each(_Pull, "/pulls", state="all", head=head)
        return [self._view(pull) for pull in pulls if pull.head.ref == branch and self._is_internal(pull)]

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._api.get(_Pull, f"/pulls/{number}"))

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        return hosted.create_once(
            lambda: next(
                (pull for pull in self.pull_requests_from(new.branch) if pull.state == "open"), None
            ),
            lambda: self._create(new),
        )

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        for name in labels:
            self._ensure_label(name)
        if labels:
            self._api.post(Label, f"/issues/{number}/labels", {"labels": list(labels)}, repeatable=True)

    def check_state(self, name: str, branch: str) -> CheckState:
        return github_checks.check_state(self._api, self._repository, name, branch)

    @cached_property
    def _repository(self) -> Repository:
        return self._rest.get(Repository, f"/repos/{self._slug}")

    @cached_property
    def _api(self) -> Api:
        """Under the name that the repository has now, which may not be the configured one."""
        return replace(self._rest, root=f"{self._rest.root}/repos/{self._repository.full_name}")

    @cached_property
    def _login(self) -> str:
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
            if not new.draft or "draft pull requests are not supported" not in str(refusal).lower():
                raise
        marked = {**fields, "title": write_title(new.title, marked=True)}
        return self._view(self._api.post(_Pull, "/pulls", marked)[0])

    def _ensure_label(self, name: str) -> None:
        if self._api.find(Label, f"/labels/{quote(name, safe='')}"):
            return
        try:
            self._api.post(Label, "/labels", {"name": name, "color": hosted.LABEL_COLOUR})
        except Refused as refusal:
            if "already_exists" not in str(refusal):
                raise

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
            head=pull.head.sha,
            title=title,
            body=pull.body or "",
            draft=pull.draft or marked,
            labels=tuple(label.name for label in pull.labels),
            ours=could_be_ours and pull.user is not None and pull.user.login == self._login,
        )
