"""Gitea."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from touchstone.config.schema import ForgeSettings
from touchstone.forges import gitea_checks, hosted
from touchstone.forges.api import Api, token_fixes
from touchstone.forges.base import BRANCH_PREFIX, CheckState, NewPullRequest, PullRequest
from touchstone.forges.gitea_issues import GiteaIssues
from touchstone.forges.hosted import Account, Label, Repository
from touchstone.forges.titles import read_title, write_title
from touchstone.forges.tokens import TOKEN_VARIABLES, find_token
from touchstone.system import http
from touchstone.system.git import Remote

_TOKEN_NEEDS = "the scopes write:repository, write:issue and read:user, and an account with write access"


class _Head(BaseModel):
    # Unlike `ref`, the label still names the branch after it is deleted.
    label: str
    sha: str
    repo_id: int


class _Pull(BaseModel):
    number: int
    html_url: str
    state: str
    merged: bool
    title: str
    body: str | None
    draft: bool = False
    labels: list[Label] | None
    user: Account | None
    head: _Head
    base: _Head


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "Gitea":
    url = hosted.required(settings.url, "url", "gitea").rstrip("/").removesuffix("/api/v1")
    slug = hosted.required(settings.slug, "slug", "gitea")
    token = find_token("gitea", hosted.host_of(url))
    return Gitea(url, slug, lambda: token)


class Gitea(GiteaIssues):
    def __init__(self, url: str, slug: str, token: Callable[[], str]) -> None:
        self._url, self._slug, self._token = url, slug, token
        server = http.Server(lambda: {"Accept": "application/json", "Authorization": f"Bearer {token()}"})
        self._rest = Api(server, f"{url}/api/v1", {"limit": 50}, token_fixes(TOKEN_VARIABLES["gitea"], _TOKEN_NEEDS))

    def remote(self) -> Remote:
        return hosted.git_remote(self._url, self._slug, self._token())

    def open_pull_requests(self) -> list[PullRequest]:
        return [self._view(pull) for pull in self._api.each(_Pull, "/pulls", state="open")]

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        return map(self._view, self._api.each(_Pull, "/pulls", state="all"))

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        return sorted(self._from(branch, "all"), key=lambda pull: -pull.number)

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._api.get(_Pull, f"/pulls/{number}"))

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        title = write_title(new.title, marked=new.draft)
        fields = {"head": new.branch, "base": new.base, "title": title, "body": new.body}
        return hosted.create_once(
            lambda: next(self._from(new.branch, "open"), None),
            lambda: self._view(self._api.post(_Pull, "/pulls", fields)[0]),
        )

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        self._api.patch(f"/pulls/{number}", {"title": write_title(title, marked=draft), "body": body})

    def close_pull_request(self, number: int) -> None:
        if self.pull_request(number).state == "open":
            self._api.patch(f"/pulls/{number}", {"state": "closed"})

    def comment(self, number: int, body: str) -> None:
        self._api.post(hosted.Comment, f"/issues/{number}/comments", {"body": body})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Gitea drops the names that it lacks, and would create a second label of a name that it has."""
        lacking = self._attach(number, labels)
        for name in lacking:
            self._post_label(name)
        self._attach(number, lacking)

    def check_state(self, name: str, branch: str) -> CheckState:
        return gitea_checks.check_state(self._api, name, branch)

    def account(self) -> str:
        _ = self._repository
        return self._login

    def check_can_push(self) -> None:
        hosted.check_can_push(self.remote(), self._rest.fixes[403])

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        known = {label.name for label in self._api.numbered(Label, "/labels")}
        return [name for name in names if name not in known]

    def create_label(self, name: str) -> None:
        if self.missing_labels([name]):
            self._post_label(name)

    @cached_property
    def _repository(self) -> Repository:
        return self._rest.get(Repository, f"/repos/{self._slug}")

    @cached_property
    def _api(self) -> Api:
        """Under the name that the repository has now, which may not be the configured one."""
        return replace(self._rest, root=f"{self._rest.root}/repos/{self._repository.full_name}")

    @cached_property
    def _login(self) -> str:
        return self._rest.get(Account, "/user").login

    def _post_label(self, name: str) -> None:
        self._api.post(Label, "/labels", {"name": name, "color": f"#{hosted.LABEL_COLOUR}"})

    def _attach(self, number: int, names: Sequence[str]) -> list[str]:
        """Gives the names that did not stick."""
        if not names:
            return []
        held = self._api.post(Label, f"/issues/{number}/labels", {"labels": list(names)}, repeatable=True)
        return [name for name in dict.fromkeys(names) if Label(name=name) not in held]

    def _from(self, branch: str, state: str) -> Iterator[PullRequest]:
        """Gitea cannot filter by head."""
        pulls = self._api.each(_Pull, "/pulls", state=state)
        return (self._view(pull) for pull in pulls if pull.head.label == branch and self._is_internal(pull))

    def _is_internal(self, pull: _Pull) -> bool:
        return pull.head.repo_id == self._repository.id

    def _view(self, pull: _Pull) -> PullRequest:
        title, marked = read_title(pull.title)
        could_be_ours = self._is_internal(pull) and pull.head.label.startswith(BRANCH_PREFIX)
        return PullRequest(
            number=pull.number,
            url=pull.html_url,
            state="merged" if pull.merged else "open" if pull.state == "open" else "closed",
            branch=pull.head.label,
            base=pull.base.label,
            head=pull.head.sha,
            title=title,
            body=pull.body or "",
            draft=pull.draft or marked,
            labels=tuple(dict.fromkeys(label.name for label in pull.labels or ())),
            ours=could_be_ours and pull.user is not None and pull.user.login == self._login,
        )
